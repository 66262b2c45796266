---
- name: Take the cluster down
  ansible.builtin.import_playbook: rayfleet.cluster.down

- name: Check that nothing is left
  hosts: localhost
  gather_facts: false
  tasks:
    - name: List the VMs
      ansible.builtin.meta: refresh_inventory

    - name: Require that there are none
      ansible.builtin.assert:
        that: groups.all == []
        quiet: true

    - name: Require that the stand-in holds nothing at all
      ansible.builtin.assert:
        that: lookup('ansible.builtin.pipe', 'labctl list') | from_json == []
        quiet: true
      when: lookup('ansible.builtin.env', 'LAB_CLOUD') != ''
