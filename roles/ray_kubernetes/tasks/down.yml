---
- name: Remove the cluster, and what only it used
  rayfleet.cluster.kuberay_cluster:
    cluster: "{{ rayfleet_kubernetes }}"
    state: absent
