---
- name: Verify that every node runs a task
  rayfleet.cluster.ray_proof:
    settings_var: __ray
    probe_var: __ray_probe
    cluster: "{{ __ray_plan.nodes.cluster | default(none) }}"
  become: "{{ __ray.become }}"
  delegate_to: "{{ __ray.head if __ray_plan.has_head else ansible_play_batch[0] }}"
  run_once: true
  when: not ansible_check_mode
  tags: ray_verify
