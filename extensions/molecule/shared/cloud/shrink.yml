---
- name: Shrink the pool
  ansible.builtin.import_playbook: resize.yml
  vars:
    workers: 1
