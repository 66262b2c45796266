---
# A running cluster's new workers get the head's package versions, so its images should have them too.
- name: Read the running head's lock, if it answers
  rayfleet.cluster.ray_image:
    stage: read_lock
    settings: "{{ __ray_bake.settings }}"
  become: true
  delegate_to: "{{ groups.ray_head[0] | default('localhost') }}"
  ignore_unreachable: true
  register: __ray_bake_lock
  when: __ray_bake.use_head_lock

- name: Boot one VM for each image
  rayfleet.cluster.ray_bake:
    stage: start
    plan: "{{ __ray_bake.plan }}"
  register: __ray_builders

- name: Add each builder to the inventory, with the variables of its pool
  ansible.builtin.add_host:
    name: "{{ item.name }}"
    groups: [rayfleet_builders, "{{ item.group }}"]
    rayfleet_pool: "{{ item.pool }}"
    rayfleet_address: "{{ item.address }}"
    __ray_lock_host: "{{ __ray_builders.lock_host | default(inventory_hostname, true) }}"
    ansible_host: "{{ item.ansible_host }}"
    ansible_user: "{{ item.ansible_user }}"
    ansible_ssh_private_key_file: "{{ item.ansible_ssh_private_key_file }}"
    ansible_ssh_common_args: "{{ item.ansible_ssh_common_args }}"
    ansible_ssh_host_key_checking: "{{ item.ansible_ssh_host_key_checking }}"
    ansible_control_path_dir: "{{ item.ansible_control_path_dir }}"
    ansible_control_path: "{{ item.ansible_control_path }}"
  loop: "{{ __ray_builders.hosts }}"
  loop_control:
    label: "{{ item.name }}"

# Ansible ends a run once every host of a play has failed, and the builders must be deleted even then.
- name: Add a placeholder host, which cannot fail
  ansible.builtin.add_host:
    name: rayfleet_placeholder
    groups: [rayfleet_builders]
    ansible_connection: local
