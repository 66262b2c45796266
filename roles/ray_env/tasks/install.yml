---
- name: Leave out the hosts that need no package, code or command
  ansible.builtin.meta: end_role
  when: not (__ray_env_lacking or __ray_env_has_code or __ray.settings.setup_commands | length > 0)

- name: Give the node its Python and packages
  become: "{{ __ray.become }}"
  block:
    - name: Install the environment
      rayfleet.cluster.ray_env:
        settings: "{{ __ray.settings }}"
        lock: "{{ __ray_env_lock }}"
        ray_version: "{{ __ray_plan.ray }}"
        index_url: "{{ ray_pip_index_url }}"
        conda_channel: "{{ ray_conda_channel }}"
        login: "{{ ray_container_login }}"
      register: __ray_env
      when: __ray_env_lacking

    - name: Place the user's repositories and files
      ansible.builtin.include_tasks: code.yml
      when: __ray_env_has_code

    - name: Run the setup commands
      rayfleet.cluster.ray_setup:
        settings: "{{ __ray.settings }}"
        env_vars: "{{ ray_env_vars }}"
        index_url: "{{ ray_pip_index_url }}"
        python: "{{ __ray_env.python | default(none) }}"
      when:
        - __ray.settings.setup_commands | length > 0
        - __ray_probe.setup_pending or __ray_env is changed or __ray_code | default({}) is changed
