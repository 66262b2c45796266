---
- name: Skip the hosts that need no package, code or command
  ansible.builtin.meta: end_role
  when: __ray_env_work.values() is not any
  tags: [ray_env, ray_code]

- name: Install the environment
  rayfleet.cluster.ray_env:
    settings: "{{ __ray.settings }}"
    lock: "{{ __ray_env_lock }}"
    probe: "{{ __ray_probe }}"
    ray_version: "{{ __ray_plan.ray }}"
    send_wheels: "{{ __ray_env_work.send_wheels }}"
    route: "{{ __ray_plan.routes[inventory_hostname] | default(none) }}"
    index_url: "{{ ray_pip_index_url }}"
    conda_channel: "{{ ray_conda_channel }}"
    login: "{{ ray_container_login }}"
  become: "{{ __ray.become }}"
  register: __ray_env
  when: __ray_env_work.install or __ray_env_work.send_wheels
  tags: ray_env

- name: Install the user's code
  become: "{{ __ray.become }}"
  tags: ray_code
  block:
    - name: Place the repositories and mounted files
      ansible.builtin.include_tasks: code.yml
      when: __ray_env_work.place_code

    - name: Run the setup commands
      rayfleet.cluster.ray_setup:
        settings: "{{ __ray.settings }}"
        env_vars: "{{ ray_env_vars }}"
        index_url: "{{ ray_pip_index_url }}"
        python: "{{ __ray_env.python | default(none) }}"
      when:
        - __ray_env_work.run_setup
        - __ray_probe.setup_pending or __ray_env | default({}) is changed or __ray_code | default({}) is changed
