---
# Made by `make generate` from the files in plugins/.
argument_specs:
  main:
    short_description: Python, Ray and your packages, identical on every node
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
      ray_version:
        description: By default 2.61.0 for a new cluster, which then keeps its version.
        type: str
      ray_python_version:
        description: A Python to install from conda-forge, such as C('3.12'). By default the hosts' own,
          if they agree and Ray runs on it.
        type: str
      ray_pip_packages:
        description: Requirements to install beside C(ray[default]).
        type: list
        elements: str
      ray_requirements_file:
        description: 'A C(requirements.txt), C(pyproject.toml), C(uv.lock) or C(pylock.toml) on the controller.
          Extras follow in brackets: C(uv.lock[train]).'
        type: path
      ray_pool_pip_packages:
        description: Requirements that only this pool or host adds. A package has one version on all nodes
          that have it.
        type: list
        elements: str
      ray_pip_index_url:
        description: The package index. By default, that of uv's or pip's settings on the host.
        type: str
      ray_wheel_dir:
        description: A folder of wheels, on the hosts or the controller, to use in place of an index.
        type: path
      ray_conda_channel:
        description: A mirror of conda-forge.
        type: str
      ray_login_env:
        description: Run Ray with the Python and the variables that the login shell of C(ray_user) has,
          as C(ray up) does. By default C(false).
        type: bool
      ray_setup_commands:
        description: Bash commands, run after the install and again when they change.
        type: list
        elements: str
      ray_container_image:
        description: Run Ray in this image. Pools may have different ones.
        type: str
      ray_container_engine:
        description: C(podman) or C(docker). By default the one that the host has, else Podman is installed.
        type: str
        choices:
          - podman
          - docker
          - ''
          - null
      ray_container_pull:
        description: C(missing) keeps the digest that a tag first had, C(always) follows the tag at each
          run, and C(never) uses the hosts' own images.
        type: str
        choices:
          - missing
          - always
          - never
          - ''
        default: missing
      ray_container_mounts:
        description: The host's paths to show, each as C(PATH[:PATH_INSIDE][:ro]).
        type: list
        elements: str
      ray_container_options:
        description: More options for C(podman run) or C(docker run).
        type: list
        elements: str
      ray_container_python:
        description: The image's interpreter. By default C(python3) or C(python) in its C(PATH).
        type: str
      ray_container_login:
        description: A C(username) and C(password) for the image's registry, or a list of them, each with
          its C(registry).
        type: raw
      ray_git_repos:
        description: Repositories to check out, each a URL or a map of C(repo), C(dest) and C(version).
          Every node gets the commit that the head finds.
        type: raw
        default: []
      ray_git_tokens:
        description: 'For private repositories: C({HOST: TOKEN}) or C({HOST: ''USER:TOKEN''}).'
        type: dict
      ray_git_ssh_key:
        description: 'For private repositories: the text of a deploy key.'
        type: str
      ray_file_mounts:
        description: 'Files and folders to copy, as C({path on the nodes: path on the controller}).'
        type: dict
      ray_file_mounts_exclude:
        description: What C(ray_file_mounts) leaves out, as the patterns of a C(.gitignore).
        type: list
        elements: str
      ray_file_mounts_filter:
        description: Names of files, such as C(.gitignore), that hold more patterns for their folder.
        type: list
        elements: str
      ray_setup_user:
        description: An existing account to run C(ray_setup_commands). By default root, or the login user
          of a detached node.
        type: str
