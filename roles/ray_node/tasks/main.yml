---
- name: Check the settings and the hosts
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    rolespec_validate: false

- name: Make each host a node
  ansible.builtin.import_tasks: node.yml
