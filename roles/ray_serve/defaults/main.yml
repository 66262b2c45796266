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
ray_serve_config: null
ray_serve_timeout: 600
