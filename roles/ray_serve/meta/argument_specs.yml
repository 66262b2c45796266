---
# Made by `make generate` from the files in plugins/.
argument_specs:
  main:
    short_description: Ray Serve applications that the head keeps deployed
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
      ray_serve_config:
        description: A Serve config file on the controller, whose applications the cluster keeps deployed.
          It adds C(ray[serve]) to the packages.
        type: path
      ray_serve_timeout:
        description: Seconds that C(up) waits for those applications to be healthy. By default C(600).
        type: int
