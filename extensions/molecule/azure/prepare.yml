---
- name: Give the stand-in Azure's delays and lags
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Set the stand-in up
      ansible.builtin.command: labctl realistic
      changed_when: true
