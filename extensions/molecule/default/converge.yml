---
- name: Bring the cluster up
  ansible.builtin.import_playbook: rayfleet.cluster.up
