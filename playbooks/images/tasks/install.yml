---
- name: Skip the placeholder host
  ansible.builtin.meta: end_host
  when: inventory_hostname == 'rayfleet_placeholder'

- name: Install and seal, and record the outcome
  vars:
    ray_head_group: rayfleet_no_head
    __ray_image_lock: "{{ hostvars[__ray_lock_host].__ray_bake_lock.lock | default(none) }}"
  block:
    - name: Wait for SSH
      rayfleet.cluster.ray_login:
        timeout: "{{ hostvars.localhost.__ray_bake.settings.join_timeout }}"

    - name: Read the lock of the image that exists already
      rayfleet.cluster.ray_image:
        stage: read_lock
        settings: "{{ hostvars.localhost.__ray_bake.settings }}"
      become: true
      register: __ray_bake_lock
      when: inventory_hostname == __ray_lock_host

    - name: Do nothing more on the VM of that image
      ansible.builtin.meta: end_host
      when: inventory_hostname == __ray_lock_host

    - name: Install everything, and seal the disk
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_image
        tasks_from: build

    - name: Record the success
      ansible.builtin.set_fact:
        __ray_bake_error: ""
  rescue:
    - name: Record the failure
      ansible.builtin.set_fact:
        __ray_bake_error: >-
          the step '{{ ansible_failed_task.name }}' failed.
          {{ ansible_failed_result.msg | default('') }} {{ ansible_failed_result.stderr | default('') }}
      when: ansible_failed_task is defined
