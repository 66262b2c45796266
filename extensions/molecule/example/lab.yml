---
# What the example's hosts need in the lab. The lab's ssh_config knows their addresses.
compute:
  vars:
    ansible_ssh_common_args: -F {{ lookup('ansible.builtin.env', 'LAB_INVENTORY') | dirname }}/ssh_config
    ray_env_path: /opt/ray
    ray_num_cpus: 1
    ray_object_store_memory: 100MB
