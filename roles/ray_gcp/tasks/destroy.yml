---
- name: Delete the cluster on GCP
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_cloud
    tasks_from: destroy
  vars:
    rayfleet_provider: gcp
