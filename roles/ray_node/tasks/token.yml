---
- name: Prepare to start the nodes
  run_once: true
  tags: ray_start
  block:
    - name: Stop if hosts of a running cluster have failed
      rayfleet.cluster.ray_rollout:
        settings: "{{ __ray.settings }}"
        plan: "{{ __ray_plan }}"
        require_workers: "{{ __ray_plan.running }}"

    - name: Find the cluster's token
      rayfleet.cluster.ray_token:
        settings: "{{ __ray.settings }}"
        plan: "{{ __ray_plan }}"
        given: "{{ ray_auth_token }}"
      become: "{{ __ray.become }}"
      delegate_to: "{{ __ray_plan.leader }}"
      no_log: true
      register: __ray_token
