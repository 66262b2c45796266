---
# Sixteen nodes with one GPU each, all asked for at once.
# ansible-playbook site.yml -i inventories/gcp --check    shows the plan and checks your quota
# ansible-playbook site.yml -i inventories/gcp            makes the cluster
# docs/gcp.md lists every key.
plugin: rayfleet.cluster.gcp
name: ray
# By default, GOOGLE_CLOUD_PROJECT or gcloud's choice.
# project: my-project
zone: asia-east1-a
# Ubuntu with NVIDIA's driver. An image with your packages in it starts sooner: global/images/NAME.
image: ubuntu-nvidia

# On-demand, because an evicted head takes every job with it.
head:
  size: n1-standard-4
  gpu: nvidia-tesla-p100

pools:
  gpu:
    size: n1-standard-4
    gpu: nvidia-tesla-p100
    spot: true
    count: 15

ssh:
  # Who may reach the head's SSH port. Narrow this to your own addresses.
  allowed_cidrs: [0.0.0.0/0]
