---
- name: Delete the surplus workers, and record the pools' first sizes
  rayfleet.cluster.gcp_cluster:
    stage: shrink
    cluster: "{{ rayfleet_cloud.cluster }}"
    state_dir: "{{ rayfleet_cloud.state_dir | default(omit) }}"
    plan: "{{ __ray_gcp.plan }}"
    join_key: "{{ __rayfleet_join_key }}"
  register: __ray_gcp
