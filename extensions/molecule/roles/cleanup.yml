---
- name: Remove Ray
  hosts: all
  gather_facts: false
  tasks:
    - name: Remove the node
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: remove
