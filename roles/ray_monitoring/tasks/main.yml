---
- name: Check the settings
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: settings

- name: Require the head in the inventory
  ansible.builtin.fail:
    msg: >-
      No head: the group {{ __ray.settings.head_group }} is empty or missing.
      Add the cluster's inventory with another -i, or name the head's group in ray_head_group.
  when: groups[__ray.settings.head_group] | default([]) | length == 0

# Twice, because no_log would also hide why the head does not answer.
- name: Ask the head
  delegate_to: "{{ groups[__ray.settings.head_group][0] }}"
  become: "{{ __ray.become }}"
  block:
    - name: Check that Ray lists its nodes for Prometheus
      rayfleet.cluster.ray_metrics:
        settings: "{{ __ray.settings }}"

    - name: Fetch the token and the dashboards
      rayfleet.cluster.ray_metrics:
        settings: "{{ __ray.settings }}"
        content: true
      no_log: true
      register: __ray_metrics

- name: Write the files for Prometheus and Grafana
  rayfleet.cluster.ray_monitoring:
    settings: "{{ __ray.settings }}"
    head: "{{ __ray_metrics }}"
    on_head: "{{ inventory_hostname == groups[__ray.settings.head_group][0] }}"
  register: rayfleet_monitoring
