---
- name: Check the settings
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: settings
    rolespec_validate: false

- name: Stop the node and remove what rayfleet made
  rayfleet.cluster.ray_remove:
    settings: "{{ __ray.settings }}"
  become: "{{ __ray.become }}"
  register: __ray_removed

- name: Say what was removed and what remains
  rayfleet.cluster.ray_removed:
    cluster: "{{ __ray.settings.cluster_name }}"
  run_once: true

- name: Empty the controller's cache
  rayfleet.cluster.ray_forget:
    settings: "{{ __ray.settings }}"
  when: inventory_hostname == __ray.head
