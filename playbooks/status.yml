---
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: status

- name: Show the cluster's nodes
  hosts: ray_head:rayfleet_gateway
  gather_facts: false
  tasks:
    - name: Read the settings
      ansible.builtin.import_tasks: tasks/settings.yml

    - name: List the nodes
      rayfleet.cluster.ray_status:
        settings: "{{ __ray.settings | default(omit) }}"
        workers: "{{ groups.ray_workers | default([]) }}"
      become: "{{ __ray.become | default(omit) }}"
      when: not ray_all_clusters | default(false, true) | bool

- name: Show every cluster on the hosts
  hosts: ray_head:ray_workers
  gather_facts: false
  tasks:
    - name: Stop here unless ray_all_clusters is set
      ansible.builtin.meta: end_play
      when: not ray_all_clusters | default(false, true) | bool

    - name: Read the settings
      ansible.builtin.import_tasks: tasks/settings.yml

    - name: Gather each host's clusters
      rayfleet.cluster.ray_node_info:
        gather: clusters
      become: "{{ __ray.become }}"
      register: __ray_clusters

    - name: List the clusters
      rayfleet.cluster.ray_status:
        settings: "{{ __ray.settings }}"
        clusters: __ray_clusters
      run_once: true
