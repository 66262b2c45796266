---
- name: Check the settings and probe the hosts
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: preflight

- name: Install the GPU driver
  ansible.builtin.import_tasks: install.yml
