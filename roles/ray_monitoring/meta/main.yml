---
galaxy_info:
  author: The rayfleet maintainers
  description: A scrape configuration and Ray's dashboards for your own Prometheus and Grafana
  license: GPL-3.0-or-later
  min_ansible_version: "2.19.4"
dependencies: []
