---
- name: Refuse a host with a real NVIDIA GPU or driver
  tags: [nvml_mock]
  decaf.gpu.preflight:
    root: "{{ nvml_mock_root }}"
    src: "{{ nvml_mock_payload }}"
    nvidia_smi: "{{ nvml_mock_nvidia_smi }}"
    agent: "{{ nvml_mock_agent | default(omit, true) }}"
  register: nvml_mock_preflight
  when: nvml_mock_state == 'present'
