---
- name: Check the settings and probe the hosts
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: preflight

- name: Find the cluster's token
  ansible.builtin.import_tasks: token.yml

- name: Configure and start the nodes
  ansible.builtin.import_tasks: start.yml

- name: Verify the cluster
  ansible.builtin.import_tasks: verify.yml
  when: rayfleet_cloud is undefined  # The playbook verifies a cloud's nodes together, once its pools are full.

- name: Clear the cached probes, so that a later role in this play probes again
  ansible.builtin.set_fact:
    __ray_plan: {}
  run_once: true
  tags: always
