---
# Summary: Bring the dashboard, Ray Client and a shell to this machine.
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: connect

- name: Connect this machine to the cluster
  hosts: ray_head:rayfleet_gateway
  gather_facts: false
  tasks:
    - name: Read the settings
      ansible.builtin.import_tasks: tasks/settings.yml

    - name: Write env and ssh_config, and open the tunnel
      rayfleet.cluster.ray_connect:
        settings: "{{ __ray.settings | default(omit) }}"
      become: "{{ __ray.become | default(omit) }}"
