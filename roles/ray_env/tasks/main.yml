---
- name: Resolve the environment
  ansible.builtin.import_tasks: lock.yml

- name: Install it
  ansible.builtin.import_tasks: install.yml
