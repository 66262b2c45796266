---
- name: Check the cloud's quota, sizes and images
  rayfleet.cluster.ray_cloud:
    provider: "{{ rayfleet_provider }}"
    stage: quota
    cluster: "{{ rayfleet_cloud.cluster }}"
    settings: "{{ __ray_pools.settings | default(omit) }}"
  register: __ray_quota
