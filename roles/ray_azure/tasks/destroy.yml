---
- name: Delete all that we made on Azure, and list again to prove it
  rayfleet.cluster.azure_cluster:
    stage: destroy
    cluster: "{{ rayfleet_cloud.cluster }}"
