---
- name: Check the settings of the head and each pool
  rayfleet.cluster.ray_pools:
  check_mode: true
  register: __ray_pools

- name: Check the quota
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_cloud
    tasks_from: quota
