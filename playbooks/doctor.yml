---
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: doctor

- name: Examine a cloud
  hosts: "{{ 'localhost' if 'rayfleet_cloud' in groups else '!all' }}"
  gather_facts: false
  tasks:
    - name: Look at the quota
      ansible.builtin.include_tasks: tasks/quota.yml

- name: Leave Slurm or Kubernetes to its role
  hosts: rayfleet_gateway:!ray_head
  gather_facts: false
  tasks:
    - name: Do it the scheduler's way
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_{{ rayfleet_scheduler }}
        tasks_from: doctor
        rolespec_validate: false

- name: Examine the cluster
  hosts: ray_head:ray_workers
  gather_facts: false
  tasks:
    - name: Read the settings
      rayfleet.cluster.ray_settings:
      register: __ray
      any_errors_fatal: true

    # The head goes first, since a cloud's workers are reached over its connection.
    - name: Look at the head
      rayfleet.cluster.ray_doctor:
        settings: "{{ __ray.settings }}"
      become: "{{ __ray.become }}"
      register: __ray_head_look
      when: __ray.settings.role == 'head'

    - name: Look at the workers
      rayfleet.cluster.ray_doctor:
        settings: "{{ __ray.settings }}"
      become: "{{ __ray.become }}"
      register: __ray_worker_look
      when: __ray.settings.role == 'worker'

    - name: Choose whose ports each host tries
      rayfleet.cluster.ray_doctor:
        step: pairs
      run_once: true
      register: __ray_pairs

    - name: Try the ports between the hosts
      rayfleet.cluster.ray_doctor:
        step: ports
        peers: "{{ __ray_pairs.pairs[inventory_hostname] }}"
      register: __ray_ports
      when: __ray_pairs.pairs.get(inventory_hostname, []) | length > 0

    - name: Explain what is wrong
      rayfleet.cluster.ray_doctor:
        step: report
        quota: "{{ hostvars.localhost.__ray_quota | default({}) }}"
      run_once: true
