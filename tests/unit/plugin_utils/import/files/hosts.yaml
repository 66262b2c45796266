cluster_name: basement
provider:
  type: local
  head_ip: big.example.com
  worker_ips:
    - 198.51.100.7
    - 198.51.100.8
auth:
  ssh_user: ml
  ssh_private_key: ~/.ssh/basement
head_start_ray_commands:
  - . ~/envs/ray/bin/activate; ray stop --force
  - . ~/envs/ray/bin/activate; ray start --head --port 7000 --num-cpus=0
worker_start_ray_commands:
  - . ~/envs/ray/bin/activate; ray stop --force
  - . ~/envs/ray/bin/activate; ray start --address=$RAY_HEAD_IP:7000 --resources='{"scratch":4}'
