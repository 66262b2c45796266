---
galaxy_info:
  author: The rayfleet maintainers
  description: A Ray cluster in a Slurm job, submitted on a login node
  license: GPL-3.0-or-later
  min_ansible_version: "2.19.4"
dependencies: []
