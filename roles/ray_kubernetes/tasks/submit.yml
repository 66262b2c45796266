---
- name: Run, list or stop jobs
  rayfleet.cluster.kuberay_job:
    cluster: "{{ rayfleet_kubernetes }}"
    stream: true
