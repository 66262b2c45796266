---
- name: Describe a small cluster
  hosts: localhost
  gather_facts: false
  vars:
    location: "{{ lookup('ansible.builtin.env', 'RAYFLEET_REAL_LOCATION') }}"
    ssh_cidr: "{{ lookup('ansible.builtin.env', 'RAYFLEET_REAL_SSH_CIDR') }}"
  tasks:
    - name: Require the go-ahead to spend money
      ansible.builtin.assert:
        that: [location != '', ssh_cidr != '']
        fail_msg: This makes real VMs. To run it, set RAYFLEET_REAL_LOCATION and RAYFLEET_REAL_SSH_CIDR.
        quiet: true

    - name: Write the cluster file
      ansible.builtin.copy:
        dest: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/inventory/real.rayfleet.yml"
        mode: "0600"
        content: |
          plugin: rayfleet.cluster.azure
          name: molecule
          location: {{ location | to_json }}
          ssh: {allowed_cidrs: {{ ssh_cidr | to_json }}}
          pools:
            cpu:
              count: 2
          vars: {ray_num_cpus: 1, ray_object_store_memory: 100MB}

    - name: Read it
      ansible.builtin.meta: refresh_inventory
