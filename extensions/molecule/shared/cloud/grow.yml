---
- name: Grow the pool
  ansible.builtin.import_playbook: resize.yml
  vars:
    workers: 3
