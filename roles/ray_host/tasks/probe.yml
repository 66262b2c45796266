---
# Every phase needs these tasks, so none of the phases' tags may skip them.
- name: Probe the hosts and plan the cluster
  when: __ray.phases | length > 0
  become: "{{ __ray.become }}"
  tags: always
  block:
    - name: Probe the host
      rayfleet.cluster.ray_probe:
        scope: "{{ __ray.probe_scope }}"
        settings: "{{ __ray.settings }}"
        settings_var: __ray
        env_vars: "{{ ray_env_vars | default(none) }}"
        index_url: "{{ ray_pip_index_url | default(none) }}"
      register: __ray_probe

    - name: Probe the head, which is not in this batch
      rayfleet.cluster.ray_probe:
        scope: "{{ 'head' if __ray.head else 'turn' }}"
        settings: "{{ __ray.settings }}"
        settings_var: __ray
        env_vars: "{{ ray_env_vars | default(none) }}"
        check_token: "{{ __ray.for_node }}"
      delegate_to: "{{ __ray.head_to_ask or inventory_hostname }}"
      run_once: true
      register: __ray_head_probe
      when:
        - __ray.head_to_ask is not none and __ray.head_to_ask not in ansible_play_batch
        - __ray.head_to_ask in ansible_play_hosts or __ray.head_to_ask not in ansible_play_hosts_all

    - name: Probe hosts that serial or --limit leaves out of the head's batch
      rayfleet.cluster.ray_probe:
        scope: peer
      delegate_to: "{{ item }}"
      loop: "{{ __ray.other_hosts }}"
      run_once: true
      ignore_unreachable: true
      failed_when: false
      register: __ray_other_probes
      when: item in ansible_play_hosts or hostvars[__ray.head].__ray_probe.node | default(true) is none

    - name: Plan the cluster
      block:
        - name: Check that the hosts make one cluster
          rayfleet.cluster.ray_plan:
            settings_var: __ray
            probe_var: __ray_probe
            head_probe: "{{ __ray_head_probe }}"
            other_probes: "{{ __ray_other_probes.results }}"
            token: "{{ ray_auth_token | default(none) }}"
            pool_images: "{{ hostvars.localhost.__ray_pools.containers | default(none) }}"
            pool_packages: "{{ hostvars.localhost.__ray_pools.packages | default(none) }}"
            network: "{{ hostvars.localhost.rayfleet_network_cidr | default(none) }}"
          run_once: true
          register: __ray_plan

        - name: Refuse to end running work
          rayfleet.cluster.ray_guard:
            settings: "{{ hostvars[__ray_plan.witness].__ray.settings | default(__ray.settings) }}"
            disruption: "{{ __ray_plan.disruption }}"
          delegate_to: "{{ __ray_plan.witness | default(inventory_hostname) }}"
          run_once: true
          when: __ray_plan.disruption is defined
      rescue:
        # After a task that runs once, only its own host is rescued. That one contacts the others in turn, so in a
        # big cluster most reservations are left to expire.
        - name: Release the ports and the shares that the probes have reserved
          rayfleet.cluster.ray_probe:
            scope: release
            settings: "{{ hostvars[item].__ray.settings }}"
          become: "{{ hostvars[item].__ray.become | default(false) }}"
          delegate_to: "{{ item }}"
          loop: "{{ ansible_play_hosts_all[:50] }}"
          run_once: true
          ignore_unreachable: true
          when: hostvars[item].__ray_probe.reserved | default(false)

        - name: End the run
          ansible.builtin.fail:
            msg: "{{ ansible_failed_result.msg }}"
          run_once: true
