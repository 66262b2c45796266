# The head and the workers are of one type.
cluster_name: vision
max_workers: 7
upscaling_speed: 100
provider:
  type: gcp
  region: us-central1
  availability_zone: us-central1-a
  project_id: my_project
auth:
  ssh_user: trainer
head_node_type: gpu
available_node_types:
  gpu:
    min_workers: 7
    max_workers: 7
    resources: {CPU: 8, GPU: 2, ssd: 1}
    node_config:
      machineType: n1-standard-8
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams: {diskSizeGb: 200, sourceImage: global/images/trainer-v3}
      guestAccelerators:
        - acceleratorType: projects/my_project/zones/us-central1-a/acceleratorTypes/nvidia-tesla-t4
          acceleratorCount: 2
      scheduling:
        - preemptible: true
        - onHostMaintenance: TERMINATE
      serviceAccounts:
        - email: jobs@my_project.iam.gserviceaccount.com
          scope: [https://www.googleapis.com/auth/cloud-platform]
initialization_commands:
  - timeout 600 bash -c 'until nvidia-smi; do sleep 5; done'
setup_commands:
  - git -C ~/model pull
head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
