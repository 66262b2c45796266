---
- name: Write env and ssh_config, and open the tunnel through the login node
  rayfleet.cluster.ray_connect:
    target: slurm
