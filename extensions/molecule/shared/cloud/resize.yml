---
- name: Edit the pool's count
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remember the VMs
      ansible.builtin.set_fact:
        workers_before: "{{ groups.ray_workers }}"

    - name: Write the new count
      ansible.builtin.replace:
        path: "{{ item }}"
        regexp: 'count: \d+'
        replace: "count: {{ workers }}"
      loop: "{{ query('ansible.builtin.fileglob', *patterns) | unique }}"
      vars:
        patterns: "{{ ansible_inventory_sources | map('regex_replace', '(/[^/]+[.]yml)?$', '/*.rayfleet.yml', count=1) }}"

    - name: Read the file again
      ansible.builtin.meta: refresh_inventory

- name: Rerun
  ansible.builtin.import_playbook: rayfleet.cluster.up

- name: Check the pool
  hosts: localhost
  gather_facts: false
  tasks:
    - name: List the VMs
      ansible.builtin.meta: refresh_inventory

    - name: Require the new count, with no worker replaced
      ansible.builtin.assert:
        that:
          - groups.ray_workers | length == workers
          - groups.ray_workers is superset(workers_before) or groups.ray_workers is subset(workers_before)
        quiet: true
