---
# Every playbook starts here, and names itself in __ray_command.
- name: Check the command
  # --limit leaves out localhost unless it names it, so one of the selected hosts stands in. The task logs in to none.
  hosts: >-
    {{ 'localhost' if not ansible_limit | default('')
       else 'localhost:all' if groups.all
       else undef('--limit selects nothing, since the inventory has no hosts yet. Run again without --limit.') }}
  gather_facts: false
  tasks:
    - name: Check the inventory, --limit and the settings
      rayfleet.cluster.ray_inventory:
        command: "{{ __ray_command }}"
      run_once: true
