cluster_name: bare
provider:
  type: azure
  location: westeurope
  resource_group: experiments
