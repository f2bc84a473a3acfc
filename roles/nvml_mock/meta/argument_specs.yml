---
argument_specs:
  main:
    short_description: Install the mock NVML library and Decaf's commands
    description: The playbook decaf.gpu.site applies this role. Its README has the details.
    options: &options
      nvml_mock_state:
        description: "`absent` removes it all. Remove the agent first."
        type: str
        choices: [present, absent]
        default: present
      nvml_mock_root:
        description: The folder that holds the node. It follows `decaf_root`, and else is `/`.
        type: str
      nvml_mock_payload:
        description: A prebuilt payload on the controller, or the folder that `make payload` fills.
        type: str
        default: ""
      nvml_mock_nvidia_smi:
        description: "NVIDIA's `nvidia-smi` on the controller, or a `.deb`, `.rpm` or tar archive that has it, to install in place of Decaf's."
        type: str
        default: ""
  install:
    short_description: Only install, on a host that entry point preflight has checked
    description: The playbook decaf.gpu.site runs this on the hosts that are not converged.
    options: *options
