---
- name: Start in a new and slow project with OS Login on, and a first zone with room for one worker only
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Set the stand-in up
      ansible.builtin.command: labctl {{ item }}
      changed_when: true
      loop:
        - new-account
        - >-
          configure reply_delay=0.05 operation_delay=0.3 wait_limit=0.2 account_delay=2 rights_delay=5 page_size=2
          late_refusals=true older_operations=20000 'zones_down=["us-west1-a"]'
        - set-project-metadata enable-oslogin TRUE
        - set-stock n1-standard-2 1 zone=us-central1-a spot=true

    - name: Give the cluster file its way round both
      ansible.builtin.lineinfile:
        path: "{{ lookup('ansible.builtin.env', 'LAB_INVENTORY') }}"
        regexp: "^{{ item.key }}:"
        line: "{{ item.key }}: {{ item.value | to_json }}"
      loop: "{{ {'os_login': false, 'zone': ['us-central1-a', 'us-central1-b']} | dict2items }}"
