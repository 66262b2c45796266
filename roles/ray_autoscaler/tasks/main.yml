---
- name: Install the autoscaler and the limits
  ansible.builtin.import_tasks: install.yml
