---
- name: Create the network and request every VM on Azure
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_cloud
    tasks_from: create
  vars:
    rayfleet_provider: azure
