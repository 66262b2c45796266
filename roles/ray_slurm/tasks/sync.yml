---
- name: Sync with the login node
  rayfleet.cluster.ray_sync:
    target: slurm
