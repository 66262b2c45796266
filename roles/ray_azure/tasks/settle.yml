---
- name: Wait for the pools, and fall back where Azure is sold out
  rayfleet.cluster.azure_cluster:
    stage: settle
    cluster: "{{ rayfleet_cloud.cluster }}"
    state_dir: "{{ rayfleet_cloud.state_dir | default(omit) }}"
    plan: "{{ __ray_azure.plan }}"
    join_key: "{{ __rayfleet_join_key }}"
  register: __ray_azure

- name: Say which fallbacks were needed
  ansible.builtin.debug:
    msg: "{{ __ray_azure.notices }}"
  when: __ray_azure.notices | length > 0

- name: Note the workers to drain
  ansible.builtin.set_fact:
    rayfleet_surplus: "{{ __ray_azure.surplus }}"
