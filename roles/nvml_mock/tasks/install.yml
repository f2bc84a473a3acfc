---
- name: Converge the library and the commands
  tags: [nvml_mock]
  decaf.gpu.payload:
    root: "{{ nvml_mock_root }}"
    state: "{{ nvml_mock_state }}"
    host: "{{ nvml_mock_preflight.host | default(omit) }}"
    src: "{{ nvml_mock_payload }}"
    nvidia_smi: "{{ nvml_mock_nvidia_smi }}"
