---
# rayfleet up --check    shows the plan and checks your quota
# rayfleet up            makes the cluster, which is billed until `rayfleet down`
# docs/gcp.md lists every key.
plugin: rayfleet.cluster.gcp
name: ray
# By default, GOOGLE_CLOUD_PROJECT or gcloud's choice.
# project: my-project
zone: us-central1-a

head:
  size: n1-standard-2

pools:
  cpu:
    size: n1-standard-2
    # gpu: nvidia-tesla-t4
    spot: true
    min: 0
    initial: 2
    max: 2

ssh:
  # Who may reach the head's SSH port. Narrow this to your own addresses.
  allowed_cidrs: [0.0.0.0/0]
