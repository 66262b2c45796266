---
- name: Create the network and VMs on Azure
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_cloud
  vars:
    rayfleet_provider: azure
