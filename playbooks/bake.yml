---
# Summary: Make the images from which a cloud's nodes start sooner.
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: bake

- name: Start a builder for each image that is missing
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Name each image by its inputs, and look for it
      rayfleet.cluster.ray_bake:
        stage: plan
      register: __ray_bake

    - name: Show the plan
      ansible.builtin.debug:
        msg: "{{ __ray_bake.notices }}"

    - name: Start the builders
      ansible.builtin.include_tasks: images/tasks/start.yml
      when: __ray_bake.plan.jobs | length > 0

- name: Install everything on the builders, and seal them
  hosts: rayfleet_builders
  gather_facts: false
  tasks:
    - name: Prepare each builder's disk
      ansible.builtin.import_tasks: images/tasks/install.yml

- name: Capture the images
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Capture the sealed builders, and delete all
      rayfleet.cluster.ray_bake:
        stage: finish
        plan: "{{ __ray_builders.plan }}"
        error_variable: __ray_bake_error
      when: __ray_bake.plan.jobs | length > 0
