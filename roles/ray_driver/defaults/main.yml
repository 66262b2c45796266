---
# Made by `make generate` from the files in plugins/.
ray_cluster_name: ray
ray_head_group: ray_head
ray_workers_group: ray_workers
ray_head_address: null
ray_service: null
ray_state_dir: null
ray_min_workers: null
ray_env_path: null
ray_env_vars: {}
ray_other_variables: []
ray_driver: auto
ray_driver_version: null
ray_driver_modules: null
ray_driver_source: null
ray_driver_repo_url: https://developer.download.nvidia.com/compute/cuda/repos
ray_driver_grid_url: null
ray_driver_container_toolkit: null
ray_driver_toolkit_url: https://nvidia.github.io/libnvidia-container
ray_driver_reboot: null
ray_driver_timeout: 300
