---
- name: Cancel the job, and remove all but its output and checkpoints
  rayfleet.cluster.ray_slurm:
    state: absent
