---
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: status

- name: Leave Slurm or Kubernetes to its role
  hosts: rayfleet_gateway:!ray_head
  gather_facts: false
  tasks:
    - name: Do it the scheduler's way
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_{{ rayfleet_scheduler }}
        tasks_from: status
        rolespec_validate: false

- name: Show every cluster on the hosts
  hosts: "{{ 'ray_head:ray_workers' if hostvars.localhost.ray_all_clusters | default(false, true) | bool else '!all' }}"
  gather_facts: false
  tasks:
    - name: Read the settings
      rayfleet.cluster.ray_settings:
      register: __ray

    - name: Ask each host
      rayfleet.cluster.ray_clusters:
      become: "{{ __ray.become }}"
      register: __ray_clusters

    - name: List them
      rayfleet.cluster.ray_clusters:
        gathered: __ray_clusters
      run_once: true

- name: Show the cluster's nodes
  hosts: "{{ '!all' if hostvars.localhost.ray_all_clusters | default(false, true) | bool else 'ray_head' }}"
  gather_facts: false
  tasks:
    - name: Read the settings
      rayfleet.cluster.ray_settings:
      register: __ray

    - name: Ask the head
      rayfleet.cluster.ray_status:
        settings: "{{ __ray.settings }}"
        workers: "{{ groups.ray_workers | default([]) }}"
      become: "{{ __ray.become }}"
