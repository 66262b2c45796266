---
# Made by `make generate` from plugins/plugin_utils/_settings.py.
argument_specs:
  main:
    short_description: Check the settings and probe the hosts; the other roles call it
    options: {}
