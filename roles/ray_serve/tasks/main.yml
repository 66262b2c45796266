---
- name: Deploy ray_serve_config
  ansible.builtin.import_tasks: configure.yml
