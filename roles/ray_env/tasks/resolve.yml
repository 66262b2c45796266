---
- name: Resolve one Python and one set of packages for all hosts
  rayfleet.cluster.ray_lock:
    settings: "{{ __ray.settings }}"
    hosts: "{{ __ray_plan.hosts }}"
    send_wheels: "{{ __ray_plan.send_wheels | default(false) }}"
    index_url: "{{ ray_pip_index_url }}"
    conda_channel: "{{ ray_conda_channel }}"
    login: "{{ ray_container_login }}"
  become: "{{ __ray.become }}"
  delegate_to: "{{ __ray_plan.leader }}"
  run_once: true
  register: __ray_lock
  when: __ray_plan.resolve
  tags: ray_env
