---
- name: Fetch files from the head
  rayfleet.cluster.kuberay_sync:
    cluster: "{{ rayfleet_kubernetes }}"
