---
- name: Use the services as their users would
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the tests that need a browser and Prometheus
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, -q, tests/e2e/hosts/services/test_installed_services.py]
        chdir: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: false
