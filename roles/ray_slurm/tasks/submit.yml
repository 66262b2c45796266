---
- name: Run, list or stop jobs
  rayfleet.cluster.ray_job:
    target: slurm
    entrypoint: "{{ ray_entrypoint | default(none) }}"
    runtime_env: "{{ ray_runtime_env | default(none) }}"
    secrets: "{{ ray_job_secrets | default(none) }}"
    stream: true
