---
- name: Read the settings
  rayfleet.cluster.ray_settings:
    autoscaler: "{{ hostvars.localhost.rayfleet_handover.scale | default(none) if rayfleet_cloud is defined else none }}"
  register: __ray
  any_errors_fatal: true
  tags: always
