---
- name: Delete the surplus workers, and update tags and scaling rules
  rayfleet.cluster.ray_cloud:
    provider: "{{ rayfleet_provider }}"
    stage: shrink
    cluster: "{{ rayfleet_cloud.cluster }}"
    state_dir: "{{ rayfleet_cloud.state_dir | default(omit) }}"
    plan: "{{ __ray_cloud.plan }}"
    join_key: "{{ __rayfleet_join_key }}"
  register: __ray_cloud
