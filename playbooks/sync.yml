---
# Summary: Send files to the cluster, or fetch them.
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: sync

- name: Copy files
  hosts: ray_head:ray_workers:rayfleet_gateway
  gather_facts: false
  vars:
    # With neither ray_push nor ray_pull, the hosts get their mounts and repositories again.
    __ray_copies: >-
      {{ rayfleet_scheduler is defined or __ray.settings.push is not none or __ray.settings.pull is not none }}
    __ray_is_worker: "{{ __ray.settings.role | default('') == 'worker' }}"
  tasks:
    - name: Read the settings
      ansible.builtin.import_tasks: tasks/settings.yml

    # The head goes first, since a cloud's workers are reached over its connection.
    - name: Sync with the head
      rayfleet.cluster.ray_sync:
        settings: "{{ __ray.settings | default(omit) }}"
      become: "{{ __ray.become | default(omit) }}"
      any_errors_fatal: true
      when: __ray_copies and not __ray_is_worker

    - name: Sync with the workers
      rayfleet.cluster.ray_sync:
        settings: "{{ __ray.settings }}"
      become: "{{ __ray.become }}"
      when: __ray_copies and __ray_is_worker and (__ray.settings.sync_all or __ray.head is none)

    - name: Send ray_file_mounts and ray_git_repos again
      ansible.builtin.include_tasks: tasks/mounts.yml
      when: not __ray_copies
