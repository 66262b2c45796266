---
- name: Gather the logs, or follow the job's output
  rayfleet.cluster.ray_logs:
    target: slurm
