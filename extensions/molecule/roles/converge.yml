---
- name: Sort the hosts into groups of our own
  hosts: all
  gather_facts: false
  tasks:
    - name: Pick a group
      ansible.builtin.group_by:
        key: "{{ 'boss' if inventory_hostname == 'head' else 'crew' }}"
      changed_when: false

- name: Run Ray
  hosts: boss:crew
  gather_facts: false
  vars:
    ray_head_group: boss
  roles:
    - rayfleet.cluster.ray_env
    - role: rayfleet.cluster.ray_node
      ray_labels: {owner: stranger}
