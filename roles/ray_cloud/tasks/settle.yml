---
- name: Wait for the pools, and fall back where the cloud is sold out
  rayfleet.cluster.ray_cloud:
    provider: "{{ rayfleet_provider }}"
    stage: settle
    cluster: "{{ rayfleet_cloud.cluster }}"
    state_dir: "{{ rayfleet_cloud.state_dir | default(omit) }}"
    plan: "{{ __ray_cloud.plan }}"
    join_key: "{{ __rayfleet_join_key }}"
    only_join_key: "{{ __rayfleet_only_join_key | default(false) }}"
  register: __ray_cloud

- name: Show the fallbacks that were used
  ansible.builtin.debug:
    msg: "{{ __ray_cloud.notices }}"
  when: __ray_cloud.notices | length > 0

- name: Record the workers to drain
  ansible.builtin.set_fact:
    rayfleet_surplus: "{{ __ray_cloud.surplus }}"
