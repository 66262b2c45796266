---
ray_head_group: compute_head
ray_workers_group: compute_nodes
ray_systemd_overrides:
  Service:
    Nice: 5
