---
- name: Decide on one Python and one set of packages
  become: "{{ __ray.become }}"
  block:
    - name: Send the wheel folder
      rayfleet.cluster.ray_wheels:
        settings: "{{ __ray.settings }}"
      when:
        - __ray.settings.wheel_dir is not none and not __ray_probe.has_wheels
        - __ray_plan.resolve or __ray_env_lacking or not __ray_probe.has_wheel_copy  # jobs install from it too

    - name: Resolve one lock for all nodes
      rayfleet.cluster.ray_lock:
        settings: "{{ __ray.settings }}"
        hosts: "{{ __ray_plan.hosts }}"
        index_url: "{{ ray_pip_index_url }}"
        conda_channel: "{{ ray_conda_channel }}"
        login: "{{ ray_container_login }}"
      delegate_to: "{{ __ray_plan.leader }}"
      run_once: true
      register: __ray_lock
      when: __ray_plan.resolve
