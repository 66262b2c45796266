---
- name: Check the settings
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: settings

- name: Install and start the watcher
  rayfleet.cluster.ray_eviction:
    settings: "{{ __ray.settings }}"
  become: true
  tags: ray_start
