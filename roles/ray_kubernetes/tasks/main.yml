---
- name: Bring up the cluster
  ansible.builtin.import_tasks: up.yml
