---
# Summary: Find out what is wrong.
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: doctor

- name: Examine a cloud's quota
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Check the quota
      ansible.builtin.include_tasks: tasks/quota.yml
      when: rayfleet_cloud is defined

- name: Examine each host
  hosts: ray_head:ray_workers
  gather_facts: false
  # The head goes first, since a cloud's workers are reached over its connection.
  serial: [1, 100%]
  any_errors_fatal: true
  tasks:
    - name: Read the settings
      ansible.builtin.import_tasks: tasks/settings.yml

    - name: Measure the host
      rayfleet.cluster.ray_node_info:
        gather: checkup
        settings: "{{ __ray.settings }}"
      become: "{{ __ray.become }}"
      register: __ray_checkup

- name: Try the ports between the hosts
  hosts: ray_head:ray_workers
  gather_facts: false
  tasks:
    - name: Choose the ports that each host tries
      rayfleet.cluster.ray_doctor:
        checkups: __ray_checkup
        plan_ports: true
      run_once: true
      register: __ray_port_plan

    - name: Connect to those ports
      rayfleet.cluster.ray_node_info:
        gather: ports
        ports: "{{ __ray_port_plan.ports[inventory_hostname] }}"
      register: __ray_port_check
      when: inventory_hostname in __ray_port_plan.ports

- name: Report what is wrong
  # localhost reports for a cloud that has no VMs yet.
  hosts: ray_head:ray_workers:rayfleet_gateway:localhost
  gather_facts: false
  tasks:
    - name: List the findings
      rayfleet.cluster.ray_doctor:
        settings: "{{ __ray.settings | default(omit) }}"
        checkups: __ray_checkup
        port_checks: __ray_port_check
        quota: __ray_quota
      run_once: true
