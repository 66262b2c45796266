cluster_name: Sweep_2019
min_workers: 1
initial_workers: 3
max_workers: 12
autoscaling_mode: default
target_utilization_fraction: 0.8
idle_timeout_minutes: 9
docker:
  image: ""
  container_name: ""
provider:
  type: gcp
  region: us-east1
  availability_zone: us-east1-b
  project_id: lab-project
auth:
  ssh_user: ubuntu
head_node:
  machineType: n1-standard-2
worker_nodes:
  machineType: n1-standard-4
  scheduling:
    - preemptible: true
head_start_ray_commands:
  - ray stop
  - ray start --head --redis-port=6379 --webui-host 0.0.0.0
worker_start_ray_commands:
  - ray stop
  - ray start --redis-address=$RAY_HEAD_IP:6379
