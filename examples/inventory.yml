---
# A mixed fleet. Each host needs systemd, Python 3.9 or later, and an SSH user who may use sudo.
#
#   ansible-playbook -i examples/inventory.yml decaf.gpu.site
#   ansible-playbook -i examples/inventory.yml decaf.gpu.inject
all:
  vars:
    ansible_user: admin
    ansible_pipelining: true
  children:
    training:
      vars:
        node_agent_profile: h100
        node_agent_profile_overlay:
          device_defaults:
            dynamic_metrics:
              temperature: {base_c: 55, ramp_c: 15, variance_c: 2}
              utilization: {pattern: busy}
      hosts:
        train-1.example.com:
          decaf_faults:
            - {name: fallen-off-bus, gpu: 3}
        train-2.example.com:
          decaf_faults:
            - {kind: metrics, gpu: all, temperature: 90, throttle: [thermal]}
    inference:
      vars:
        node_agent_profile: l40s
        node_agent_gpu_count: 2
        node_agent_driver_version: "570.86.15"
      hosts:
        infer-[1:4].example.com:
