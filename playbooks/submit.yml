---
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: submit

- name: Run, list or stop jobs
  hosts: ray_head:rayfleet_gateway
  gather_facts: false
  tasks:
    - name: Read the settings
      ansible.builtin.import_tasks: tasks/settings.yml

    - name: Call the Jobs API
      rayfleet.cluster.ray_job:
        settings: "{{ __ray.settings | default(omit) }}"
        entrypoint: "{{ ray_entrypoint | default(omit) }}"
        runtime_env: "{{ ray_runtime_env | default(omit) }}"
        secrets: "{{ ray_job_secrets | default(omit) }}"
        stream: true
      become: "{{ __ray.become | default(omit) }}"
