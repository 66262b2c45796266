---
# examples/platform as its README tells it: the roles and the daily playbooks under somebody else's group names.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/examples/platform/inventory
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/lab.yml
