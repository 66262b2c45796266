---
- name: Find the cluster's token
  rayfleet.cluster.ray_token:
    given: "{{ ray_auth_token }}"
  become: "{{ __ray.become }}"
  delegate_to: "{{ __ray_plan.leader }}"
  run_once: true
  no_log: true
  register: __ray_token
