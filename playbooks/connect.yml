---
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: connect

- name: Leave Slurm or Kubernetes to its role
  hosts: rayfleet_gateway:!ray_head
  gather_facts: false
  tasks:
    - name: Do it the scheduler's way
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_{{ rayfleet_scheduler }}
        tasks_from: connect
        rolespec_validate: false

- name: Connect this machine to the cluster
  hosts: ray_head
  gather_facts: false
  tasks:
    - name: Read the settings
      rayfleet.cluster.ray_settings:
      register: __ray

    - name: Write env and ssh_config, and open the tunnel
      rayfleet.cluster.ray_connect:
        settings: "{{ __ray.settings }}"
      become: "{{ __ray.become }}"
