---
- name: Bring up a Ray cluster
  ansible.builtin.import_playbook: playbooks/up.yml
