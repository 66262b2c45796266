---
- name: Remove the nodes
  ansible.builtin.import_tasks: uninstall.yml
