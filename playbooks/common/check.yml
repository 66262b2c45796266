---
# Every playbook starts here, and names itself in __ray_command.
- name: Check the command
  # --limit leaves out localhost unless it names it, so one of the selected hosts stands in. The task logs in to none.
  hosts: >-
    {{ 'localhost' if not ansible_limit | default('')
       else 'localhost:all' if groups.all
       else undef('--limit selects nothing, since the inventory has no hosts yet. Run again without --limit.') }}
  gather_facts: false
  run_once: true
  tags: always
  tasks:
    - name: Check the inventory, --limit, --tags and the settings
      rayfleet.cluster.ray_inventory: &command
        command: "{{ __ray_command }}"
        target: "{{ __ray_target | default(none) }}"
      register: __ray_inventory

    - name: Go on if the inventory has all the groups that the plays need
      ansible.builtin.meta: end_play
      when: __ray_inventory.head is undefined

    - name: Add the head to the plays' groups
      ansible.builtin.add_host:
        name: "{{ __ray_inventory.head }}"
        groups: [ray_head, rayfleet_gateway]
      when: __ray_inventory.head is not none
      changed_when: false

    - name: Go on unless the inventory has its own group names
      ansible.builtin.meta: end_play
      when: __ray_inventory.workers is undefined

    - name: Ask the head for its workers
      rayfleet.cluster.ray_probe:
        scope: peer
      become: "{{ __ray_inventory.become }}"
      delegate_to: "{{ __ray_inventory.head or inventory_hostname }}"
      register: __ray_members
      when: __ray_inventory.ask_head

    - name: Add the workers to the plays' groups
      ansible.builtin.add_host:
        name: "{{ item }}"
        groups: ray_workers
      loop: "{{ __ray_members.members | default(__ray_inventory.workers) | list }}"
      when: item in groups.all and item != __ray_inventory.head
      changed_when: false

    - name: Check --limit and the settings against those groups
      rayfleet.cluster.ray_inventory: *command
