---
- name: Describe the cluster again, in case an interrupted run lost the file
  ansible.builtin.import_playbook: prepare.yml

- name: Take the cluster down
  ansible.builtin.import_playbook: ../shared/cloud/down.yml
