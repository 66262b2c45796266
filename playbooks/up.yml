---
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: up

- name: Leave Slurm or Kubernetes to its role
  hosts: "{{ groups.rayfleet_gateway | default('!all') }}"
  gather_facts: false
  tasks:
    - name: Do it the scheduler's way
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_{{ rayfleet_scheduler }}
        tasks_from: main
        rolespec_validate: false

- name: Bring up a cloud cluster
  ansible.builtin.import_playbook: cloud/up.yml

- name: Bring up the cluster on the inventory's hosts
  hosts: "{{ '!all' if 'rayfleet_cloud' in groups else 'ray_head:ray_workers' }}"
  gather_facts: false
  tasks:
    - name: Check the settings
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_host
        tasks_from: settings
        rolespec_validate: false

    - name: Probe the hosts
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_host
        tasks_from: probe
        rolespec_validate: false

    # Before the lock, since conda solves for the head's driver.
    - name: Give the GPUs a driver
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_driver
        tasks_from: install
        rolespec_validate: false

    - name: Resolve the environment
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_env
        tasks_from: resolve
        rolespec_validate: false

    - name: Install Python, Ray and the packages
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_env
        tasks_from: install
        rolespec_validate: false

    - name: Start and prove the nodes
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: node
        rolespec_validate: false

- name: Offer JupyterLab
  hosts: ray_head
  gather_facts: false
  tasks:
    - name: Set it up or remove it, as ray_jupyter says
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_jupyter
        rolespec_validate: false
      when: ray_jupyter | default(none) not in [none, '']

# Reached only if the proof held. In the play that proves, clearing would send an unreachable host on from where it
# stopped. This play must be the last, since Ansible marks such a host as unreachable again in the next.
- name: Done
  hosts: ray_head:ray_workers
  gather_facts: false
  tasks:
    - name: Succeed without the workers that ray_min_workers lets go
      ansible.builtin.meta: clear_host_errors
      when: not ansible_check_mode
