---
- name: Make the network and ask for every VM
  ansible.builtin.import_tasks: create.yml

- name: Wait for the pools
  ansible.builtin.import_tasks: settle.yml

- name: Remove the workers that are no longer wanted
  ansible.builtin.import_tasks: shrink.yml
