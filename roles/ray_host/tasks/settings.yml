---
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray
  any_errors_fatal: true
