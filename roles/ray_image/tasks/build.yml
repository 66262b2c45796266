---
- name: Check the settings
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: settings

- name: Refuse a host that must not be wiped
  rayfleet.cluster.ray_image:
    stage: check
    settings: "{{ __ray.settings }}"
    lock: "{{ __ray_image_lock | default(none) }}"
  become: true
  register: __ray_image

- name: Check the settings and probe the hosts
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: preflight

- name: Install the GPU driver
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_driver
    tasks_from: install

- name: Resolve the lock
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_env
    tasks_from: resolve

- name: Install the packages and the code
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_env
    tasks_from: install

- name: Gather the facts that other people's roles expect
  ansible.builtin.setup:
  when: __ray_image.roles | length > 0

- name: Apply the roles of ray_image_roles
  ansible.builtin.include_role:
    name: "{{ __ray_image_role }}"
    apply:
      become: true
  loop: "{{ __ray_image.roles }}"
  loop_control:
    loop_var: __ray_image_role

- name: Seal the disk
  ansible.builtin.import_tasks: seal.yml
