---
# Summary: Gather every node's logs in one bundle, or follow one.
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: logs

- name: Gather each host's logs
  hosts: ray_head:ray_workers
  gather_facts: false
  # The head goes first, since a cloud's workers are reached over its connection.
  serial: [1, 100%]
  tasks:
    - name: Read the settings
      ansible.builtin.import_tasks: tasks/settings.yml

    - name: Fetch the logs
      rayfleet.cluster.ray_node_info:
        gather: logs
        settings: "{{ __ray.settings }}"
      become: "{{ __ray.become }}"
      register: __ray_logs
      when: __ray.settings.logs_follow is none

- name: Bundle or follow the logs
  hosts: ray_head:ray_workers:rayfleet_gateway
  gather_facts: false
  tasks:
    - name: Write one bundle without secrets, or show ray_logs_follow
      rayfleet.cluster.ray_logs:
        settings: "{{ __ray.settings | default(omit) }}"
        node_logs: __ray_logs
      become: "{{ __ray.become | default(omit) }}"
      run_once: true
