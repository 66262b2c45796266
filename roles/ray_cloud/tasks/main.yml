---
- name: Create the network and request every VM
  ansible.builtin.import_tasks: create.yml

- name: Wait for the pools
  ansible.builtin.import_tasks: settle.yml

- name: Delete the surplus workers
  ansible.builtin.import_tasks: shrink.yml
