---
# Made by `make generate` from the files in plugins/.
argument_specs:
  main:
    short_description: JupyterLab on the head, with a kernel that joins Ray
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
      ray_jupyter:
        description: C(true) has C(up) run JupyterLab on the head, and C(false) removes it. Unset, C(up)
          leaves it as it is.
        type: bool
      ray_jupyter_port:
        description: JupyterLab's port on the head. By default 8888 for the first cluster on a host, and
          from a free block for the next.
        type: int
      ray_jupyter_dir:
        description: The notebooks' folder on the head. By default the home of Ray's user.
        type: str
      ray_jupyter_packages:
        description: Extensions and other requirements for JupyterLab alone. Ray's tasks do not get them.
        type: list
        elements: str
      ray_jupyter_token:
        description: A login token of your own. By default one is made.
        type: str
      ray_jupyter_public:
        description: Listen on every address, not only on loopback. It needs the three settings below.
          By default C(false).
        type: bool
      ray_jupyter_allowed_cidrs:
        description: Who may connect to a public JupyterLab.
        type: list
        elements: str
      ray_jupyter_tls_cert:
        description: A PEM certificate, or chain, on the controller.
        type: path
      ray_jupyter_tls_key:
        description: Its PEM key on the controller, with no passphrase.
        type: path
