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
ray_jupyter: null
ray_jupyter_port: null
ray_jupyter_dir: null
ray_jupyter_packages: []
ray_jupyter_token: null
ray_jupyter_public: false
ray_jupyter_allowed_cidrs: []
ray_jupyter_tls_cert: null
ray_jupyter_tls_key: null
