---
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: sync

- name: Leave Slurm or Kubernetes to its role
  hosts: rayfleet_gateway:!ray_head
  gather_facts: false
  tasks:
    - name: Do it the scheduler's way
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_{{ rayfleet_scheduler }}
        tasks_from: sync
        rolespec_validate: false

- name: Copy files
  hosts: ray_head:ray_workers
  gather_facts: false
  vars:
    __ray_copies: "{{ __ray.settings.push is not none or __ray.settings.pull is not none }}"
  tasks:
    - name: Read the settings
      rayfleet.cluster.ray_settings:
      register: __ray

    # The head goes first, since a cloud's workers are reached over its connection.
    - name: Sync with the head
      rayfleet.cluster.ray_sync:
        settings: "{{ __ray.settings }}"
      become: "{{ __ray.become }}"
      any_errors_fatal: true
      when: __ray_copies and __ray.settings.role == 'head'

    - name: Sync with the workers
      rayfleet.cluster.ray_sync:
        settings: "{{ __ray.settings }}"
      become: "{{ __ray.become }}"
      when: __ray_copies and __ray.settings.role == 'worker' and (__ray.settings.sync_all or __ray.head is none)

    - name: Send ray_file_mounts and ray_git_repos again
      ansible.builtin.include_tasks: tasks/mounts.yml
      when: not __ray_copies
