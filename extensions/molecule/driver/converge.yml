---
- name: Install the driver
  hosts: all
  gather_facts: false
  roles:
    - role: rayfleet.cluster.ray_driver
      ray_driver_repo_url: file:///shared/nvidia/repos
      ray_driver_toolkit_url: file:///shared/nvidia/toolkit
      ray_driver_reboot: true
      ray_driver_container_toolkit: true
