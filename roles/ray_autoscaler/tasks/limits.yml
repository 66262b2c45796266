---
- name: Install the limits first, so that they also end a cluster whose first run fails
  rayfleet.cluster.ray_autoscaler:
    handover: "{{ __ray_autoscaler_handover }}"
    paused: true
  become: true
  when:
    - __ray_autoscaler_handover.remove | default(false)
    - not hostvars.localhost.__ray_autoscaler_pause.installed | default(false)
