---
- name: Wait for the pools, and fall back where GCP is sold out
  rayfleet.cluster.gcp_cluster:
    stage: settle
    cluster: "{{ rayfleet_cloud.cluster }}"
    state_dir: "{{ rayfleet_cloud.state_dir | default(omit) }}"
    plan: "{{ __ray_gcp.plan }}"
    join_key: "{{ __rayfleet_join_key }}"
  register: __ray_gcp

- name: Say which fallbacks were needed
  ansible.builtin.debug:
    msg: "{{ __ray_gcp.notices }}"
  when: __ray_gcp.notices | length > 0

- name: Note the workers to drain
  ansible.builtin.set_fact:
    rayfleet_surplus: "{{ __ray_gcp.surplus }}"
