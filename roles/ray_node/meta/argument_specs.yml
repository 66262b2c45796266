---
# Made by `make generate` from the files in plugins/.
argument_specs:
  main:
    short_description: Make each host a node of a Ray cluster, and prove that it runs a task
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
      ray_user:
        description: An existing account to run Ray. By default the system account C(ray-NAME) is made.
        type: str
      ray_pool:
        description: 'The node''s pool in C(status) and in its label C(rayfleet/pool): by default C(head)
          or C(workers).'
        type: str
      ray_num_cpus:
        description: CPUs to offer. By default Ray detects them.
        type: int
      ray_num_gpus:
        description: GPUs to offer. By default Ray detects them.
        type: int
      ray_memory:
        description: Memory to offer, in bytes or as C(4GiB).
        type: raw
      ray_object_store_memory:
        description: The object store, in bytes or as C(4GiB).
        type: raw
      ray_resources:
        description: Custom resources, each a whole number.
        type: dict
      ray_labels:
        description: Labels for Ray's label selectors.
        type: dict
      ray_start_params:
        description: More flags for C(ray start). C(true) gives a bare flag.
        type: dict
      ray_pre_start_commands:
        description: Bash commands that Ray's user runs before every start of Ray, also after a crash
          or a reboot.
        type: list
        elements: str
      ray_network:
        description: The interface or CIDR for Ray's traffic, or C(loopback). By default the address that
          SSH uses, if the host has it, else that of the default route.
        type: str
      ray_port:
        description: The head's GCS port, and the first of each node's ten fixed ports. By default 6379
          for the first cluster on a host, and from a free block for the next.
        type: int
      ray_worker_ports:
        description: Ports for worker processes and drivers, one each. By default 17000-18999 for the
          first cluster on a host, and from a free block for the next.
        type: str
      ray_client_port:
        description: The head's port for Ray Client. By default 10001 for the first cluster on a host,
          and from a free block for the next.
        type: int
      ray_dashboard_host:
        description: Where the dashboard and the Jobs API listen.
        type: str
        default: 127.0.0.1
      ray_dashboard_port:
        description: The port of the dashboard and the Jobs API. By default 8265 for the first cluster
          on a host, and from a free block for the next.
        type: int
      ray_firewall:
        description: Close Ray's ports to all but the cluster's members. By default C(false).
        type: bool
      ray_allowed_cidrs:
        description: Who else passes C(ray_firewall), ufw and firewalld to Ray's ports.
        type: list
        elements: str
      ray_auth_mode:
        description: C(disabled) is for joining a head that has no token.
        type: str
        choices:
          - token
          - disabled
          - ''
        default: token
      ray_auth_token:
        description: A token of your own. By default one is made for each cluster.
        type: str
      ray_batch_size:
        description: Workers to start at once, or a share. By default all when new, 25% when restarting.
        type: raw
      ray_force:
        description: Allow any run to end running work, and C(down) to delete a head whose results it
          cannot fetch. By default C(false).
        type: bool
      ray_redis:
        description: 'Keep detached actors and the job list through a head restart: C(true) installs a
          private Redis on the head, and C(redis://HOST:PORT) or C(rediss://HOST:PORT) uses yours.'
        type: raw
        default: false
      ray_start_timeout:
        description: Seconds that Ray may take to start on a node. By default C(180).
        type: int
      ray_join_timeout:
        description: Seconds that a cloud's VM may take to boot, install and join. By default C(1200).
        type: int
      ray_drain_seconds:
        description: Seconds that running tasks get when a node is stopped or restarted. By default C(30).
        type: int
      ray_systemd_overrides:
        description: 'A drop-in for Ray''s systemd unit, as C({Service: {Nice: 5}}). The sections are
          C(Unit) and C(Service). A list repeats its key, and an empty text resets it.'
        type: dict
      ray_log_size:
        description: The oldest closed logs are removed above this size.
        type: raw
        default: 2GiB
      ray_cpu_limit:
        description: CPUs that the cluster holds on each host and cannot exceed, such as 8 or 1.5. The
          default of C(ray_num_cpus).
        type: float
      ray_memory_limit:
        description: Memory that the cluster holds on each host and cannot exceed, as C(64GiB). By default
          30% of it is the object store and 60% is C(ray_memory).
        type: raw
      ray_gpu_limit:
        description: GPUs that the cluster holds on each host; it cannot open the others. The default
          of C(ray_num_gpus).
        type: int
      ray_priority:
        description: The cluster's weight for CPU and disk when a host is busy, from 1 to 10000. Unset,
          it weighs 100.
        type: int
      ray_owner:
        description: The cluster's owner on shared hosts. Only runs that name this owner may change it.
          By default your login.
        type: str
      ray_storage_path:
        description: A bucket or shared mount for checkpoints, which code finds in RAYFLEET_STORAGE_PATH.
          On the bucket's own cloud, nodes get an identity with access to it.
        type: str
      ray_shared_storage:
        description: Have the head share one folder with every node. Code finds it in RAYFLEET_SHARED_STORAGE,
          and Ray Train and Tune keep their results there. By default C(false).
        type: bool
      ray_bucket_mounts:
        description: A map from a path on every node to the URL of an S3, Cloud Storage or Azure Blob
          bucket to mount there. On the bucket's own cloud, nodes get an identity with access to it.
        type: dict
      ray_use_disks:
        description: Format and mount the blank data disks and local NVMe that were made with a VM, and
          keep Ray's spilled objects and temporary files there. By default on for new VMs, unless a setup
          or pre-start command formats a disk.
        type: bool
  remove:
    short_description: Take the cluster off each host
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
