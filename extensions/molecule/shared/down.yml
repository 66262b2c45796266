---
- name: Take the cluster down
  ansible.builtin.import_playbook: rayfleet.cluster.down
