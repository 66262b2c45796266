---
- name: Check the settings
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: settings

- name: Deploy the Serve applications, and wait until they are healthy
  rayfleet.cluster.ray_serve:
    settings: "{{ __ray.settings }}"
  become: "{{ __ray.become }}"
  when: __ray.head in [none, inventory_hostname]
  tags: ray_start
