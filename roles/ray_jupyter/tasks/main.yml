---
- name: Set up JupyterLab
  ansible.builtin.import_tasks: configure.yml
