---
- name: Check the inventory
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Require one head
      rayfleet.cluster.ray_inventory:

- name: Take the cluster off its hosts
  hosts: ray_head:ray_workers
  gather_facts: false
  tasks:
    - name: Remove the nodes
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: remove
        rolespec_validate: false
