---
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: submit

- name: Leave Slurm or Kubernetes to its role
  hosts: rayfleet_gateway:!ray_head
  gather_facts: false
  tasks:
    - name: Do it the scheduler's way
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_{{ rayfleet_scheduler }}
        tasks_from: submit
        rolespec_validate: false

- name: Run, list or stop jobs
  hosts: ray_head
  gather_facts: false
  tasks:
    - name: Read the settings
      rayfleet.cluster.ray_settings:
      register: __ray

    - name: Ask the head
      rayfleet.cluster.ray_job:
        settings: "{{ __ray.settings }}"
        entrypoint: "{{ ray_entrypoint | default(none) }}"
        runtime_env: "{{ ray_runtime_env | default(none) }}"
        stream: true
      become: "{{ __ray.become }}"
