---
- name: Ask Slurm and the head
  rayfleet.cluster.ray_status:
    target: slurm
