---
- name: Install everything, and seal the disk
  ansible.builtin.import_tasks: build.yml
