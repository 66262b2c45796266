---
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: logs

- name: Leave Slurm or Kubernetes to its role
  hosts: rayfleet_gateway:!ray_head
  gather_facts: false
  tasks:
    - name: Do it the scheduler's way
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_{{ rayfleet_scheduler }}
        tasks_from: logs
        rolespec_validate: false

- name: Gather the logs
  hosts: ray_head:ray_workers
  gather_facts: false
  tasks:
    - name: Read the settings
      rayfleet.cluster.ray_settings:
      register: __ray

    # The head goes first, since a cloud's workers are reached over its connection.
    - name: Ask the head
      rayfleet.cluster.ray_logs:
        settings: "{{ __ray.settings }}"
      become: "{{ __ray.become }}"
      any_errors_fatal: true
      register: __ray_head_logs
      when: __ray.settings.role == 'head'

    - name: Ask the workers
      rayfleet.cluster.ray_logs:
        settings: "{{ __ray.settings }}"
      become: "{{ __ray.become }}"
      register: __ray_worker_logs
      when: __ray.settings.role == 'worker'

    - name: Write one bundle, without secrets
      rayfleet.cluster.ray_logs:
        settings: "{{ __ray.settings }}"
        gathered: [__ray_head_logs, __ray_worker_logs]
      run_once: true
