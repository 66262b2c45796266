---
- name: Remove the cluster
  ansible.builtin.import_tasks: remove.yml
