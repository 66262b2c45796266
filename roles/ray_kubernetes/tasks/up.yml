---
- name: Apply the cluster, and wait for it
  rayfleet.cluster.kuberay_cluster:
    cluster: "{{ rayfleet_kubernetes }}"
