---
- name: Refuse a host with a real NVIDIA GPU or driver
  tags: [nvml_mock]
  decaf.gpu.preflight:
    root: "{{ nvml_mock_root }}"
  register: nvml_mock_preflight
  when: nvml_mock_state == 'present'

- name: Converge the library and the commands
  tags: [nvml_mock]
  decaf.gpu.payload:
    root: "{{ nvml_mock_root }}"
    state: "{{ nvml_mock_state }}"
    host: "{{ nvml_mock_preflight.host | default(omit) }}"
    src: "{{ nvml_mock_payload }}"
    nvidia_smi: "{{ nvml_mock_nvidia_smi }}"
