---
rayfleet_provider: "{{ rayfleet_cloud.provider }}"
