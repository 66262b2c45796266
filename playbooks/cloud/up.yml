---
# Each play matches no host unless the inventory is a cluster file.
- name: Ask the cloud for the head and every pool at once
  hosts: &controller "{{ 'localhost' if 'rayfleet_cloud' in groups else '!all' }}"
  gather_facts: false
  vars:
    # Check mode writes no key. A real run must never go on with one that anybody knows.
    rayfleet_join_key: >-
      {{ lookup('ansible.builtin.file', rayfleet_cloud.state_dir ~ '/join_key', errors='ignore')
         or ('check mode' if ansible_check_mode else undef('join_key in ray_state_dir cannot be read. Run again.')) }}
  tasks:
    - name: Check the settings of the head and each pool
      rayfleet.cluster.ray_pools:
      register: __ray_pools

    - name: Refuse to restart a busy head, before the cloud is changed
      rayfleet.cluster.ray_busy:
      become: true
      delegate_to: "{{ groups.ray_head[0] | default('localhost') }}"
      ignore_unreachable: true
      when: groups.ray_head | length > 0

    - name: Pause a running cluster's autoscaler
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_autoscaler
        tasks_from: pause
        rolespec_validate: false

    - name: Create the network and the VMs
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_cloud
        tasks_from: create

    - name: List the VMs
      ansible.builtin.meta: refresh_inventory

- name: Set up the cloud's head while its workers boot
  hosts: &head "{{ 'ray_head' if 'rayfleet_cloud' in groups else '!all' }}"
  gather_facts: false
  vars:
    # Workers wait for the lock, so the driver precedes it only if the lock depends on it.
    __ray_driver_first: >-
      {{ __ray_plan.resolve and not __ray.settings.conda_cuda
         and (__ray.settings.conda_packages or __ray.settings.conda_file) is truthy }}
  tasks:
    - name: Wait for SSH
      rayfleet.cluster.ray_login:
        timeout: "{{ hostvars.localhost.__ray_pools.settings.join_timeout }}"

    - name: Put a new cluster's limits in force
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_autoscaler
        tasks_from: limits
        rolespec_validate: false

    - name: Probe the head
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_host
        rolespec_validate: false

    - name: Give the GPUs the driver that conda solves for
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_driver
        tasks_from: install
        rolespec_validate: false
      when: __ray_driver_first

    - name: Resolve the environment
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_env
        tasks_from: resolve
        rolespec_validate: false

    - name: Pause the autoscaler, if this run could not before
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_autoscaler
        tasks_from: pause_late
        rolespec_validate: false

    - name: Settle on a token
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: token
        rolespec_validate: false

    - name: Let a new cluster's workers install while the head does
      ansible.builtin.include_tasks: tasks/offer.yml
      when: not __ray_plan.running

    - name: Give the GPUs a driver
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_driver
        tasks_from: install
        rolespec_validate: false
      when: not __ray_driver_first

    - name: Install the environment
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_env
        tasks_from: install
        rolespec_validate: false

    - name: Offer a running cluster's new workers only what has installed here
      ansible.builtin.include_tasks: tasks/offer.yml
      when: __ray_plan.running

    - name: Note the workers to prepare first
      ansible.builtin.set_fact:
        __ray_early: "{{ __ray_join.repair if __ray_probe.restarts else [] }}"

- name: Prepare the cloud's workers before their head restarts
  hosts: >-
    {{ hostvars[groups.ray_head | default([]) | first | default('localhost')].__ray_early | default('!all', true) }}
  gather_facts: false
  tasks:
    - name: Give the GPUs a driver
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_driver
        rolespec_validate: false

    - name: Install Python, Ray and the packages
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_env
        rolespec_validate: false

    - name: Leave the cluster alone unless they are ready
      rayfleet.cluster.ray_quorum:
        workers: true
      run_once: true

- name: Start the cloud's head
  hosts: *head
  gather_facts: false
  tasks:
    - name: Start the head
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: node
        rolespec_validate: false

    - name: Ready the autoscaler while the workers join; the proof lets it start
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_autoscaler
        rolespec_validate: false
      vars:
        __ray_autoscaler_wait: true

- name: Wait for the cloud's pools
  hosts: *controller
  gather_facts: false
  tasks:
    - name: Fill each pool, from its fallbacks if need be
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_cloud
        tasks_from: settle

    - name: List the VMs
      ansible.builtin.meta: refresh_inventory

    - name: Sort out the workers that need a visit
      rayfleet.cluster.ray_visits:
        surplus: "{{ rayfleet_surplus | default([]) }}"
      register: __ray_visits

- name: Drain the workers that a shrink removes
  hosts: "{{ hostvars.localhost.__ray_visits.drain | default('!all', true) }}"
  gather_facts: false
  ignore_unreachable: true
  tasks:
    - name: Let running tasks end
      rayfleet.cluster.ray_service:
        settings: "{{ hostvars.localhost.__ray_pools.settings }}"
        state: stopped
      become: true

- name: Bring the cloud's older workers in line
  hosts: "{{ hostvars.localhost.__ray_visits.repair | default('!all', true) }}"
  gather_facts: false
  tasks:
    - name: Give the GPUs a driver
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_driver
        rolespec_validate: false

    - name: Install Python, Ray and the packages
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_env
        rolespec_validate: false

    - name: Restart the nodes that have changed
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: node
        rolespec_validate: false

    - name: Note the success
      ansible.builtin.set_fact:
        __ray_repaired: true

- name: Prove the cloud cluster
  hosts: *controller
  gather_facts: false
  tasks:
    - name: Delete the drained workers
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_cloud
        tasks_from: shrink

    - name: Prove that every node runs a task
      rayfleet.cluster.ray_proof:
        without: "{{ __ray_visits.drain }}"
      become: true
      delegate_to: "{{ groups.ray_head[0] | default('localhost') }}"
      when: not ansible_check_mode
