---
- name: Check quota, sizes and images
  rayfleet.cluster.ray_cloud:
    provider: "{{ rayfleet_provider }}"
    stage: plan
    cluster: "{{ rayfleet_cloud.cluster }}"
    state_dir: "{{ rayfleet_cloud.state_dir | default(omit) }}"
    images: "{{ __ray_pools.images | default(omit) }}"
    jupyter: "{{ __ray_pools.jupyter | default(omit, true) }}"
    allow_replace: "{{ ray_allow_replace | default(false) }}"
    take_over: "{{ ray_take_over | default(false) }}"
    for_run: "{{ rayfleet_for_run | default(false) }}"
    min_workers: "{{ ray_min_workers | default(omit) }}"
    settings: "{{ __ray_pools.settings | default(omit) }}"
    cost: "{{ __ray_autoscaler_pause.cost | default(omit, true) }}"
  register: __ray_cloud

- name: Show the plan and its price
  ansible.builtin.debug:
    msg: "{{ __ray_cloud.notices }}"

- name: Refuse to end running work, and fetch the results from a head that will be deleted
  rayfleet.cluster.ray_guard:
    disruption: "{{ __ray_cloud.disruption }}"
  become: true
  delegate_to: "{{ groups.ray_head[0] | default('localhost') }}"
  when: __ray_cloud.disruption is not none

- name: Record the network's range, and the join key for the later stages
  ansible.builtin.set_fact:
    rayfleet_network_cidr: "{{ __ray_cloud.network_cidr }}"
    __rayfleet_join_key: "{{ rayfleet_join_key }}"
  no_log: true

- name: Create the network, request the head and all pools, and wait for the head
  rayfleet.cluster.ray_cloud:
    provider: "{{ rayfleet_provider }}"
    stage: create
    cluster: "{{ rayfleet_cloud.cluster }}"
    state_dir: "{{ rayfleet_cloud.state_dir | default(omit) }}"
    plan: "{{ __ray_cloud.plan }}"
    join_key: "{{ rayfleet_join_key }}"
    only_join_key: "{{ __rayfleet_only_join_key | default(false) }}"
  register: __ray_cloud

- name: Record what the head needs to scale and remove the cluster
  ansible.builtin.set_fact:
    rayfleet_handover: "{{ __ray_cloud.handover }}"

- name: Show which rights were refused, and a price that came late
  ansible.builtin.debug:
    msg: "{{ __ray_cloud.notices }}"
  when: __ray_cloud.notices | length > 0
