---
# Made by `make generate` from the files in plugins/.
requires_ansible: '>=2.19.0'
action_groups:
  azure:
    - azure_autoscale
    - azure_network
    - azure_scale_set
    - azure_vm
  gcp:
    - gcp_instance
    - gcp_network
    - gcp_pool
  aks:
    - aks_kubeconfig
    - aks_node_pool
plugin_routing:
  modules:
    ray_eviction:
      action_plugin: rayfleet.cluster.ray_call
    ray_metrics:
      action_plugin: rayfleet.cluster.ray_call
    ray_monitoring:
      action_plugin: rayfleet.cluster.ray_call
    ray_probe:
      action_plugin: rayfleet.cluster.ray_call
    ray_release:
      action_plugin: rayfleet.cluster.ray_call
    ray_service:
      action_plugin: rayfleet.cluster.ray_call
    ray_setup:
      action_plugin: rayfleet.cluster.ray_call
