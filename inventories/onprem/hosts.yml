---
# Your own hosts. Copy this folder, put in their addresses, and run: ansible-playbook site.yml -i FOLDER
all:
  vars:
    ansible_user: ops  # any account that may use sudo
    # ansible_ssh_common_args: -o ProxyJump=ops@bastion.example.com
    ray_pip_packages: []
    ray_firewall: true

ray_head:
  hosts:
    head.example.com:
      ray_num_cpus: 0  # keeps tasks off the head

ray_workers:
  children:
    cpu:
      hosts:
        cpu[1:2].example.com:
      vars:
        ray_pool: cpu
    gpu:
      hosts:
        gpu1.example.com:
      vars:
        ray_pool: gpu
        ray_labels: {team: vision}
