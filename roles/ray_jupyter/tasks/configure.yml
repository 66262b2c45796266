---
- name: Check the settings
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: settings

- name: Set up JupyterLab
  rayfleet.cluster.ray_jupyter:
    settings: "{{ __ray.settings }}"
    token: "{{ ray_jupyter_token }}"
    index_url: "{{ ray_pip_index_url | default(none) }}"
  become: "{{ __ray.become }}"
  when: __ray.head in [none, inventory_hostname]
  tags: ray_start
