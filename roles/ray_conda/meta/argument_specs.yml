---
# Made by `make generate` from the files in plugins/.
argument_specs:
  main:
    short_description: A conda environment with Ray in it, identical on every node
    options:
      ray_cluster_name:
        description: Names the unit, the account and the folders.
        type: str
        default: ray
      ray_head_group:
        description: The inventory group that holds the head.
        type: str
        default: ray_head
      ray_workers_group:
        description: The inventory group that holds the workers.
        type: str
        default: ray_workers
      ray_head_address:
        description: An existing head to join, as HOST or HOST:PORT. Every host becomes a worker.
        type: str
      ray_service:
        description: C(systemd) needs root; C(user) runs as the login user, under C(systemd --user); C(detached)
          does so with no systemd, and is gone after a reboot. By default a cluster of the controller
          alone is detached, and any other uses systemd.
        type: str
        choices:
          - systemd
          - user
          - detached
          - ''
          - null
      ray_state_dir:
        description: The controller's cache, by default C(~/.rayfleet/NAME), or C(NAME.2) if another cluster
          of that name has that.
        type: path
      ray_min_workers:
        description: Succeed with this many workers, and name the missing. By default all.
        type: int
      ray_env_path:
        description: An existing environment. It gets what it lacks, and keeps what it has.
        type: path
      ray_env_vars:
        description: Variables for Ray, its tasks and the setup commands. Never shown.
        type: dict
      ray_other_variables:
        description: Variables of yours that start with C(ray_); any other is an error.
        type: list
        elements: str
      ray_conda_env:
        description: An existing conda environment, by name or path. It is activated, gets what it lacks,
          and keeps what it has.
        type: str
      ray_conda_packages:
        description: Packages of conda-forge for a new environment, such as C(numpy>=2).
        type: list
        elements: str
      ray_conda_file:
        description: An C(environment.yml) on the controller, with its C(pip) section and C(variables),
          for a new environment.
        type: path
      ray_conda_cuda:
        description: The CUDA version to solve for, such as C('12.9'). By default that of the head's driver,
          if it has one.
        type: str
