---
- name: Run the example
  ansible.builtin.import_playbook: ../../../examples/platform/site.yml
