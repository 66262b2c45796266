---
# This is included, not imported, so that a run with no outdated worker does not load these roles.
- name: Check the settings
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: settings

- name: Probe the hosts
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: probe

- name: Install the GPU driver
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_driver
    tasks_from: install

- name: Resolve one lock for all nodes
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_env
    tasks_from: resolve

- name: Install the packages and the code
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_env
    tasks_from: install
