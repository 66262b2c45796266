---
- name: Create the network and VMs on GCP
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_cloud
  vars:
    rayfleet_provider: gcp
