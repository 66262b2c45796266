---
- name: Check the settings
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: settings

- name: Remove the files for Prometheus and Grafana
  rayfleet.cluster.ray_monitoring:
    settings: "{{ __ray.settings }}"
