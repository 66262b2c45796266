---
# Made by `make generate` from the files in plugins/.
argument_specs:
  main:
    short_description: A working NVIDIA driver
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
      ray_driver:
        description: 'C(auto) installs a driver where NVIDIA GPUs have none, but not on a detached node
          or with C(ray_num_gpus: 0). C(install) also does so without a GPU, for an image. C(wait) only
          waits for a driver. C(ignore) does nothing.'
        type: str
        choices:
          - auto
          - install
          - wait
          - ignore
          - 'true'
          - 'false'
          - ''
        default: auto
      ray_driver_version:
        description: The branch to install. By default 580.
        type: int
      ray_driver_modules:
        description: C(open), C(proprietary) or C(grid), for a cloud's virtual GPUs. By default what the
          GPU needs.
        type: str
        choices:
          - open
          - proprietary
          - grid
          - ''
          - null
      ray_driver_source:
        description: 'Whose packages: C(ubuntu) or C(nvidia). By default Ubuntu''s on Ubuntu, and NVIDIA''s
          elsewhere.'
        type: str
        choices:
          - ubuntu
          - nvidia
          - ''
          - null
      ray_driver_repo_url:
        description: NVIDIA's package repositories, or a mirror.
        type: str
        default: https://developer.download.nvidia.com/compute/cuda/repos
      ray_driver_grid_url:
        description: The C(.run) file of a GRID driver. By default the cloud's.
        type: str
      ray_driver_container_toolkit:
        description: Install NVIDIA's Container Toolkit on hosts with GPUs. By default only with C(ray_container_image).
        type: bool
      ray_driver_toolkit_url:
        description: The Container Toolkit's repository, or a mirror.
        type: str
        default: https://nvidia.github.io/libnvidia-container
      ray_driver_reboot:
        description: Whether a host may reboot if its driver needs that. By default only a VM that rayfleet
          made may, and only while no Ray node runs on it.
        type: bool
      ray_driver_timeout:
        description: Seconds to wait until C(nvidia-smi) shows every GPU. By default C(300).
        type: int
