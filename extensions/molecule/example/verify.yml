---
- name: Check what the example has left on each host
  hosts: compute
  gather_facts: false
  become: true
  tasks:
    - name: Read the host
      ansible.builtin.command: "{{ item }}"
      loop:
        - cat /etc/ray-cluster.json
        - systemctl show --value --property Nice ray-ray
        - journalctl --quiet --output cat --identifier platform
        - ufw status
      register: found
      changed_when: false

    - name: Require the override, one notification for two runs, and an active firewall
      ansible.builtin.assert:
        that:
          - found.results[1].stdout == '5'
          - found.results[2].stdout_lines == ['Ray was restarted']
          - "'Status: active' in found.results[3].stdout"

    - name: Use the cluster with nothing but rayfleet_cluster
      vars:
        cluster: "{{ found.results[0].stdout | from_json }}"
      ansible.builtin.command:
        argv:
          - runuser
          - --user={{ cluster.user }}
          - --
          - env
          - RAY_AUTH_MODE=token
          - RAY_AUTH_TOKEN_PATH={{ cluster.token_file }}
          - "{{ cluster.python | dirname }}/ray"
          - "{{ 'list' if inventory_hostname == 'head' else 'health-check' }}"
          - "{{ 'nodes' if inventory_hostname == 'head' else '--skip-version-check' }}"
          - --address={{ cluster.dashboard_url if inventory_hostname == 'head' else cluster.address }}
        chdir: /
      changed_when: false

- name: Show the status
  ansible.builtin.import_playbook: rayfleet.cluster.status

- name: Run a job on every node
  ansible.builtin.import_playbook: ../shared/verify.yml
