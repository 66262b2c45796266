---
- name: Check the settings and probe the hosts
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: preflight

- name: Resolve one lock for all hosts
  ansible.builtin.import_tasks: resolve.yml

- name: Install the packages and the code
  ansible.builtin.import_tasks: install.yml
