---
__ray_env_lock: "{{ __ray_lock.lock | default(__ray_plan.lock) }}"
__ray_env_work: "{{ __ray_plan.work[inventory_hostname] }}"
