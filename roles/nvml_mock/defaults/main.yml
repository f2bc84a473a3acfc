---
nvml_mock_state: present
nvml_mock_root: "{{ decaf_root | default('/') }}"
nvml_mock_payload: ""
nvml_mock_nvidia_smi: ""
