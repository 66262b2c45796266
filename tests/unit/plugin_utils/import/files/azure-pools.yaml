cluster_name: pools
max_workers: 6
idle_timeout_minutes: 2.5
provider:
  type: azure
  location: eastus
  availability_zone: "1,2"
  tags: {team: speech}
auth: {ssh_user: ubuntu, ssh_private_key: ~/.ssh/azure, ssh_public_key: ~/.ssh/azure.pub}
docker:
  image: rayproject/ray:2.61.0-py312
  container_name: ray
  pull_before_run: false
  run_options: [--ulimit nofile=65536:65536, --net=host]
head_node_type: ray.head.default
available_node_types:
  ray.head.default:
    resources: {CPU: 0}
    node_config:
      azure_arm_parameters: &ubuntu
        vmSize: Standard_D4s_v3
        imagePublisher: Canonical
        imageOffer: ubuntu-24_04-lts
        imageSku: server
        imageVersion: latest
  ray.worker.gpu:
    min_workers: 1
    max_workers: 4
    resources: {}
    labels: {cuda: "12.10"}
    docker: {worker_image: "rayproject/ray:2.61.0-py312-gpu"}
    worker_setup_commands: [nvcc --version]
    node_config:
      azure_arm_parameters:
        <<: *ubuntu
        vmSize: Standard_NC4as_T4_v3
        priority: Spot
        billingProfile: {maxPrice: 0.25}
        osDiskSize: 128
  cpu:
    resources: {}
    node_config:
      azure_arm_parameters: *ubuntu
file_mounts: {~/data: ./data}
rsync_exclude: ["**/.git"]
setup_commands:
  - pip install -U librosa "numpy<3"
worker_setup_commands:
  - mkdir -p /tmp/cache
