---
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: bake

- name: Find the images that are missing
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Name each image by its inputs
      rayfleet.cluster.ray_bake:
        stage: plan
      register: __ray_bake

    - name: Show the plan
      ansible.builtin.debug:
        msg: "{{ __ray_bake.notices }}"

- name: Take the package versions of the running cluster
  hosts: "{{ hostvars.localhost.__ray_bake.lenders | default('!all', true) }}"
  gather_facts: false
  tasks:
    - name: Read the head's lock, if it answers
      rayfleet.cluster.ray_image:
        stage: lend
        settings: "{{ hostvars.localhost.__ray_bake.settings }}"
      become: true
      ignore_unreachable: true
      register: __ray_lent

- name: Start the builders
  hosts: "{{ 'localhost' if hostvars.localhost.__ray_bake.plan.jobs | default([]) else '!all' }}"
  gather_facts: false
  tasks:
    - name: Boot one VM for each image
      rayfleet.cluster.ray_bake:
        stage: start
        plan: "{{ __ray_bake.plan }}"
      register: __ray_builders

    - name: Give each the variables of its pool
      ansible.builtin.add_host:
        name: "{{ item.name }}"
        groups: [rayfleet_builders, "{{ item.group }}"]
        rayfleet_pool: "{{ item.pool }}"
        rayfleet_address: "{{ item.address }}"
        __ray_lends: "{{ item.lends }}"
        ansible_host: "{{ item.ansible_host }}"
        ansible_user: "{{ item.ansible_user }}"
        ansible_ssh_private_key_file: "{{ item.ansible_ssh_private_key_file }}"
        ansible_ssh_common_args: "{{ item.ansible_ssh_common_args }}"
        ansible_ssh_host_key_checking: "{{ item.ansible_ssh_host_key_checking }}"
        ansible_control_path_dir: "{{ item.ansible_control_path_dir }}"
        ansible_control_path: "{{ item.ansible_control_path }}"
      loop: "{{ __ray_builders.hosts }}"
      loop_control:
        label: "{{ item.name }}"

    # Ansible ends a run once every host of a play is lost, and the last play must be reached.
    - name: Add a host that runs nothing, and so cannot be lost
      ansible.builtin.add_host:
        name: rayfleet_idle
        ansible_connection: local

- name: Install everything on the builders, and seal them
  hosts: "{{ 'rayfleet_idle:rayfleet_builders' if groups.get('rayfleet_builders') else '!all' }}"
  gather_facts: false
  vars:
    ray_head_group: rayfleet_no_head
    __ray_image_lock: >-
      {{ groups.all | map('extract', hostvars) | selectattr('__ray_lent.lock', 'defined')
         | map(attribute='__ray_lent.lock') | select | first | default(none) }}
  tasks:
    - name: Leave the idle host out
      ansible.builtin.meta: end_host
      when: inventory_hostname not in groups.rayfleet_builders

    - name: Bake
      block:
        - name: Wait for SSH
          rayfleet.cluster.ray_login:
            timeout: "{{ hostvars.localhost.__ray_bake.settings.join_timeout }}"

        - name: Read the lock of the image that exists
          rayfleet.cluster.ray_image:
            stage: lend
            settings: "{{ hostvars.localhost.__ray_bake.settings }}"
          become: true
          register: __ray_lent
          when: __ray_lends

        - name: Leave that image alone
          ansible.builtin.meta: end_host
          when: __ray_lends

        - name: Ready the disk
          ansible.builtin.import_role:
            name: rayfleet.cluster.ray_image
            rolespec_validate: false

        - name: Note the success
          ansible.builtin.set_fact:
            __ray_image_sealed: true
      rescue:
        - name: Note the failure
          ansible.builtin.set_fact:
            __ray_image_error: >-
              the step '{{ ansible_failed_task.name }}' failed.
              {{ ansible_failed_result.msg | default('') }} {{ ansible_failed_result.stderr | default('') }}
          when: ansible_failed_task is defined

- name: Capture the builders and delete them
  hosts: "{{ 'localhost' if groups.get('rayfleet_builders') else '!all' }}"
  gather_facts: false
  tasks:
    - name: Capture those that are sealed, and delete all
      rayfleet.cluster.ray_bake:
        stage: finish
        plan: "{{ __ray_bake.plan }}"
