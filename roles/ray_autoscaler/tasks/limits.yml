---
- name: Wait for this run's turn at a head that another run has requested
  rayfleet.cluster.ray_probe:
    scope: restart
    settings: "{{ hostvars.localhost.__ray_pools.settings }}"
    env_vars: "{{ ray_env_vars | default(none) }}"
    give_way: true
  become: true
  when: hostvars.localhost.__ray_cloud.plan.overtaken | default(false)

- name: Install the limits first, so that they also end a cluster whose first run fails
  rayfleet.cluster.ray_autoscaler:
    handover: "{{ __ray_autoscaler_handover }}"
    paused: true
    for_run: "{{ hostvars.localhost.rayfleet_for_run | default(false) }}"
  become: true
  when:
    - __ray_autoscaler_handover.remove | default(false) or hostvars.localhost.rayfleet_for_run | default(false)
    - not hostvars.localhost.__ray_autoscaler_pause.installed | default(false)
