---
galaxy_info:
  author: The rayfleet maintainers
  description: Ready a host to be captured as an image of a Ray node
  license: GPL-3.0-or-later
  min_ansible_version: "2.19.4"
dependencies: []
