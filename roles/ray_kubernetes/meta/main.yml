---
galaxy_info:
  author: The rayfleet maintainers
  description: Applies and removes a Ray cluster on Kubernetes, with KubeRay
  license: GPL-3.0-or-later
  min_ansible_version: "2.19.4"
dependencies: []
