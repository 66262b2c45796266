---
- name: Run the handlers while the host is whole
  ansible.builtin.meta: flush_handlers

- name: Check the settings
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: settings

- name: Remove secrets, keys, the machine id and logs
  rayfleet.cluster.ray_image:
    stage: seal
    settings: "{{ __ray.settings }}"
  become: true
