---
# ansible-playbook site.yml -i inventories/azure --check    shows the plan and the price
# ansible-playbook site.yml -i inventories/azure            makes the cluster
# docs/azure.md lists every key.
plugin: rayfleet.cluster.azure
name: ray
location: westus2

head:
  size: Standard_D2s_v3

pools:
  cpu:
    size: Standard_D2s_v3
    spot: true
    min: 0
    initial: 2
    max: 2

ssh:
  # Who may reach the head's SSH port. Narrow this to your own addresses.
  allowed_cidrs: [0.0.0.0/0]
