---
- name: Check the command
  ansible.builtin.import_playbook: ../common/check.yml
  vars:
    __ray_command: up
    __ray_target: cloud

- name: Create the head and every pool at once
  hosts: localhost
  gather_facts: false
  vars:
    # Check mode writes no key. A real run must never go on with one that anybody knows.
    rayfleet_join_key: >-
      {{ lookup('ansible.builtin.file', rayfleet_cloud.state_dir ~ '/join_key', errors='ignore')
         or ('check mode' if ansible_check_mode else undef('join_key in ray_state_dir cannot be read. Run again.')) }}
  tasks:
    - name: Leave this play out of a run that does not need it
      ansible.builtin.import_tasks: ../tasks/unless_skipped.yml

    - name: Check the settings of the head and each pool
      rayfleet.cluster.ray_pools:
        turn: true
      register: __ray_pools

    - name: Refuse to restart a busy head, before the cloud is changed
      rayfleet.cluster.ray_probe:
        scope: restart
        settings: "{{ __ray_pools.settings }}"
        env_vars: "{{ hostvars[item].ray_env_vars | default(none) }}"
      become: true
      delegate_to: "{{ item }}"
      loop: "{{ groups.ray_head }}"
      ignore_unreachable: true
      register: __ray_head_before

    - name: Pause a running cluster's autoscaler
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_autoscaler
        tasks_from: pause

    - name: Create the network and the VMs
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_cloud
        tasks_from: create
      vars:
        __rayfleet_only_join_key: "{{ __ray_head_before.results[0].lacks_join_key | default(false) }}"

    - name: List the VMs
      ansible.builtin.meta: refresh_inventory

- name: Install the head while its workers boot
  hosts: ray_head
  gather_facts: false
  tasks:
    - name: Leave this play out of a run that does not need it
      ansible.builtin.import_tasks: ../tasks/unless_skipped.yml

    - name: Wait for SSH
      rayfleet.cluster.ray_login:
        timeout: "{{ hostvars.localhost.__ray_pools.settings.join_timeout }}"

    - name: Install a new cluster's limits
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_autoscaler
        tasks_from: limits

    - name: Check the settings
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_host
        tasks_from: settings

    - name: Probe the hosts
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_host
        tasks_from: probe

    # The workers wait for the lock, so the driver comes first only if the lock depends on it.
    - name: Install the GPU driver that conda solves for
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_driver
        tasks_from: install
      when: __ray_plan.conda_needs_driver

    - name: Resolve one lock for all nodes
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_env
        tasks_from: resolve

    - name: Pause the autoscaler, if the head could not be reached before
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_autoscaler
        tasks_from: pause_late

    - name: Find the cluster's token
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: token

    - name: Let a new cluster's workers install while the head does
      ansible.builtin.include_tasks: tasks/publish.yml
      when: not __ray_plan.running

    - name: Install the GPU driver
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_driver
        tasks_from: install
      when: not __ray_plan.conda_needs_driver

    - name: Install the packages and the code
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_env
        tasks_from: install

    - name: Give a running cluster's workers only what the head has installed
      ansible.builtin.include_tasks: tasks/publish.yml
      when: __ray_plan.running

    - name: Select the workers to prepare before the head restarts
      ansible.builtin.add_host:
        name: "{{ item }}"
        groups: rayfleet_outdated
      loop: "{{ __ray_join.outdated if __ray_probe.restarts else [] }}"
      changed_when: false

- name: Prepare the outdated workers before their head restarts
  hosts: rayfleet_outdated
  gather_facts: false
  tasks:
    - name: Probe the workers, and install the driver, the packages and the code
      ansible.builtin.include_tasks: tasks/install_workers.yml
      tags: always

    - name: Stop if too many workers have failed
      rayfleet.cluster.ray_rollout:
        settings: "{{ __ray.settings }}"
        plan: "{{ __ray_plan }}"
        require_workers: true
      run_once: true

- name: Start the head
  hosts: ray_head
  gather_facts: false
  tasks:
    - name: Leave this play out of a run that does not need it
      ansible.builtin.import_tasks: ../tasks/unless_skipped.yml

    - name: Configure and start the head
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: start

    - name: Install the autoscaler, which stays paused until the cluster is verified
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_autoscaler
        tasks_from: install
      vars:
        __ray_autoscaler_wait: true

- name: Wait for the pools
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Leave this play out of a run that does not need it
      ansible.builtin.import_tasks: ../tasks/unless_skipped.yml

    - name: Fill each pool, from its fallbacks if necessary
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_cloud
        tasks_from: settle
      vars:
        __rayfleet_only_join_key: >-
          {{ hostvars[groups.ray_head[0] | default('localhost')].__ray_join.first | default(false) }}

    - name: List the VMs
      ansible.builtin.meta: refresh_inventory

    - name: Select the workers to drain or reconfigure
      rayfleet.cluster.ray_select:
        surplus: "{{ rayfleet_surplus | default([]) }}"
        outdated: "{{ hostvars[groups.ray_head[0] | default('localhost')].__ray_join.outdated | default([]) }}"
      register: __ray_selected

    - name: Group the workers to drain
      ansible.builtin.add_host:
        name: "{{ item }}"
        groups: rayfleet_surplus_workers
      loop: "{{ __ray_selected.drain }}"
      changed_when: false

    - name: Group the workers to reconfigure
      ansible.builtin.add_host:
        name: "{{ item }}"
        groups: rayfleet_outdated
      loop: "{{ __ray_selected.reconfigure }}"
      changed_when: false

- name: Drain the surplus workers
  hosts: rayfleet_surplus_workers
  gather_facts: false
  ignore_unreachable: true
  tasks:
    - name: Let running tasks end
      rayfleet.cluster.ray_service:
        settings: "{{ hostvars.localhost.__ray_pools.settings }}"
        state: stopped
      become: true

- name: Reconfigure the outdated workers
  hosts: rayfleet_outdated:&ray_workers:!rayfleet_surplus_workers
  gather_facts: false
  tasks:
    - name: Probe the workers, and install the driver, the packages and the code
      ansible.builtin.include_tasks: tasks/install_workers.yml
      tags: always

    - name: Find the cluster's token
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: token

    - name: Restart the nodes that have changed
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: start
      vars:
        __ray_node_refused_keys: "{{ hostvars[groups.ray_head[0]].__ray_join.refused_keys | default(none) }}"

    - name: Record the success
      ansible.builtin.set_fact:
        __ray_reconfigured: true

- name: Verify the cluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Leave this play out of a run that does not need it
      ansible.builtin.import_tasks: ../tasks/unless_skipped.yml

    - name: Delete the drained workers
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_cloud
        tasks_from: shrink

    - name: Tell a head that may not list its VMs which ones to count the cost of
      rayfleet.cluster.ray_autoscaler:
        handover: "{{ rayfleet_handover }}"
      become: true
      delegate_to: "{{ groups.ray_head[0] | default('localhost') }}"
      when: not (rayfleet_handover.scale or rayfleet_handover.remove) and groups.ray_head | length > 0

    - name: Verify that every node runs a task
      rayfleet.cluster.ray_proof:
        settings_var: __ray
        probe_var: __ray_probe
        cloud:
          pools: "{{ rayfleet_handover.pools }}"
          existing: "{{ __ray_pools.existing }}"
          outdated: "{{ hostvars[groups.ray_head[0]].__ray_join.outdated }}"
          deleted: "{{ __ray_selected.drain }}"
          reconfigured_var: __ray_reconfigured
      become: true
      delegate_to: "{{ groups.ray_head[0] | default('localhost') }}"
      when: not ansible_check_mode

- name: Finish
  ansible.builtin.import_playbook: ../common/finish.yml
