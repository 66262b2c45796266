---
- name: Delete the surplus workers, and bring tags and scaling rules up to date
  rayfleet.cluster.azure_cluster:
    stage: shrink
    cluster: "{{ rayfleet_cloud.cluster }}"
    state_dir: "{{ rayfleet_cloud.state_dir | default(omit) }}"
    plan: "{{ __ray_azure.plan }}"
    join_key: "{{ __rayfleet_join_key }}"
  register: __ray_azure
