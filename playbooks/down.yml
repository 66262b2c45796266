---
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: down

- name: Remove a cloud cluster
  hosts: "{{ 'localhost' if 'rayfleet_cloud' in groups else '!all' }}"
  gather_facts: false
  tasks:
    - name: Delete its resources
      ansible.builtin.include_tasks: cloud/tasks/down.yml

- name: Leave Slurm or Kubernetes to its role
  hosts: "{{ groups.rayfleet_gateway | default('!all') }}"
  gather_facts: false
  tasks:
    - name: Do it the scheduler's way
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_{{ rayfleet_scheduler }}
        tasks_from: down
        rolespec_validate: false

- name: Take the cluster off its hosts
  hosts: "{{ '!all' if 'rayfleet_cloud' in groups else 'ray_head:ray_workers' }}"
  gather_facts: false
  tasks:
    - name: Remove the nodes
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: remove
        rolespec_validate: false
