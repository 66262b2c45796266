---
- name: Stop if the head or a restarted worker has failed
  rayfleet.cluster.ray_rollout:
    settings: "{{ __ray.settings }}"
    plan: "{{ __ray_plan }}"
    require_workers: "{{ __ray_batch.restart }}"
    earlier_batches: "{{ __ray_rollout.batches[:__ray_step] }}"
  run_once: true

- name: Start Ray
  rayfleet.cluster.ray_service:
    settings: "{{ __ray.settings }}"
    head_ports: "{{ __ray_plan.nodes.cluster.head_ports }}"
  notify: ray_restarted
  when: inventory_hostname in __ray_batch.hosts
