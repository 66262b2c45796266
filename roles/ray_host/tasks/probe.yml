---
- name: Look at the host
  rayfleet.cluster.ray_probe:
    settings: "{{ __ray.settings }}"
    for_node: "{{ __ray.for_node }}"
    env_vars: "{{ ray_env_vars | default(none) }}"
    index_url: "{{ ray_pip_index_url | default(none) }}"
    ssh:
      address: "{{ rayfleet_address | default(ansible_host) | default(inventory_hostname) }}"
      port: "{{ ansible_port | default(22, true) | int }}"
  become: "{{ __ray.become }}"
  register: __ray_probe

- name: Look at the head, which is not in this run
  rayfleet.cluster.ray_probe:
    settings: "{{ __ray.settings }}"
    for_node: "{{ __ray.for_node }}"
    peer: true
  become: "{{ __ray.become }}"
  delegate_to: "{{ __ray.head or inventory_hostname }}"
  run_once: true
  register: __ray_peer
  when:
    - __ray.head is not none and __ray.head not in ansible_play_batch
    - __ray.head in ansible_play_hosts or __ray.head not in ansible_play_hosts_all

# A head that is not set up starts a new cluster or replaces another head. A few of the workers can tell which.
- name: Look at workers that --limit leaves out
  rayfleet.cluster.ray_probe:
    settings: "{{ __ray.settings }}"
    peer: true
  become: "{{ __ray.become }}"
  delegate_to: "{{ item }}"
  run_once: true
  ignore_unreachable: true
  failed_when: false
  register: __ray_left_out
  loop: >-
    {{ (groups.ray_workers | default([]) | reject('in', ansible_play_hosts_all) | list)[:5]
       if ansible_limit | default('') and __ray.head in ansible_play_batch
       and hostvars[__ray.head].__ray_probe.node is none else [] }}

- name: Plan the cluster
  block:
    - name: Check that the hosts make one cluster
      rayfleet.cluster.ray_plan:
      run_once: true
      register: __ray_plan

    - name: Refuse to end running work
      rayfleet.cluster.ray_guard:
        settings: "{{ hostvars[__ray_plan.witness].__ray.settings | default(__ray.settings) }}"
        disruption: "{{ __ray_plan.disruption }}"
      become: "{{ __ray.become }}"
      delegate_to: "{{ __ray_plan.witness | default(inventory_hostname) }}"
      run_once: true
      when: __ray_plan.disruption is defined
  rescue:
    - name: Give back the ports and the share that the probe has reserved
      rayfleet.cluster.ray_release:
        settings: "{{ __ray.settings }}"
      become: "{{ __ray.become }}"
      when: __ray_probe.reserved | default(false)

    - name: End the run
      ansible.builtin.fail:
        msg: "{{ ansible_failed_result.msg }}"
      run_once: true
