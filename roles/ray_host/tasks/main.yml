---
- name: Check the settings and probe the hosts
  ansible.builtin.import_tasks: preflight.yml
