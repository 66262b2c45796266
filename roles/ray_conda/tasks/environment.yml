---
- name: Check the settings and probe the hosts
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: preflight

- name: Resolve one lock for all hosts
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_env
    tasks_from: resolve

- name: Install the packages and the code
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_env
    tasks_from: install

- name: Clear the cached probes, so that a later role in this play probes again
  ansible.builtin.set_fact:
    __ray_plan: {}
  run_once: true
  tags: always
