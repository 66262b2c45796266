---
__ray_autoscaler_handover: "{{ hostvars.localhost.rayfleet_handover | default({}) }}"
# If the head was not asked at the start of the run, any head but a new one may have an autoscaler.
__ray_autoscaler_may_exist: >-
  {{ hostvars.localhost.__ray_autoscaler_pause.installed | default(__ray_probe.node | default(true) is not none) }}
