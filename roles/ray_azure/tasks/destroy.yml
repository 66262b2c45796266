---
- name: Delete the cluster on Azure
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_cloud
    tasks_from: destroy
  vars:
    rayfleet_provider: azure
