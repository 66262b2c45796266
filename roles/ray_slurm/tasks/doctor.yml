---
- name: Examine the request and the job
  rayfleet.cluster.ray_doctor:
    target: slurm
