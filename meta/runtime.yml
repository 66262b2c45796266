---
# Made by `make generate` from the files in plugins/.
requires_ansible: '>=2.19.4'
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
  aws:
    - aws_instance
    - aws_network
    - aws_pool
  aks:
    - aks_kubeconfig
    - aks_node_pool
