---
# Edit the text and the list of options by hand. `make generate` fills in the type of each setting.
argument_specs:
  main:
    short_description: Make the network and VMs of a Ray cluster on any supported cloud
    description:
      - Runs on localhost. It is C(create), C(settle) and C(shrink) in a row.
      - It installs nothing on the VMs, and does not drain the workers that it deletes. The C(up) playbook
        does both.
      - It also reads C(ray_allow_replace), C(ray_take_over) and C(ray_min_workers).
    options:
      rayfleet_cloud:
        description: A map whose key C(cluster) holds the content of a cluster file. The cloud's inventory
          plugin sets it.
        type: dict
        required: true
      rayfleet_provider:
        description: The cloud, as its inventory plugin is named. By default the key C(provider) of C(rayfleet_cloud).
        type: str
      rayfleet_join_key:
        description: The secret with which new workers ask the head for their configuration.
        type: str
        required: true
        no_log: true
