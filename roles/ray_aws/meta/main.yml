---
galaxy_info:
  author: The rayfleet maintainers
  description: Makes and removes the network and VMs of a Ray cluster on AWS
  license: GPL-3.0-or-later
  min_ansible_version: "2.19.4"
dependencies: []
