---
- name: Delete all that we made on GCP, and list again to prove it
  rayfleet.cluster.gcp_cluster:
    stage: destroy
    cluster: "{{ rayfleet_cloud.cluster }}"
