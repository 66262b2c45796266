---
- name: Remove the cluster
  ansible.builtin.import_playbook: rayfleet.cluster.down

- name: Check that it is gone
  hosts: compute
  gather_facts: false
  tasks:
    - name: Look for its settings
      ansible.builtin.stat:
        path: /etc/rayfleet/ray
      register: settings
      failed_when: settings.stat.exists
