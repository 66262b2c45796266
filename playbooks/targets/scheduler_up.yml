---
- name: Check the command
  ansible.builtin.import_playbook: ../common/check.yml
  vars:
    __ray_command: up
    __ray_target: scheduler

- name: Bring up the cluster on Slurm or Kubernetes
  hosts: rayfleet_gateway
  gather_facts: false
  tasks:
    - name: Create or update the cluster
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_{{ rayfleet_scheduler }}
        tasks_from: up
