---
- name: Check the settings of the head and each pool
  rayfleet.cluster.ray_pools:
  check_mode: true
  register: __ray_pools

- name: Check the quota
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_cloud
    tasks_from: quota

- name: Explain what is wrong with a cluster that has no VMs yet
  rayfleet.cluster.ray_doctor:
    step: report
    quota: "{{ __ray_quota }}"
  when: groups.ray_head + groups.ray_workers == []
