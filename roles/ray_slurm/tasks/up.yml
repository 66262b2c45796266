---
- name: Submit the job unless it is there, and wait until its nodes have run a task
  rayfleet.cluster.ray_slurm:
    state: present
