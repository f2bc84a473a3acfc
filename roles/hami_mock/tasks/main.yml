---
- name: Check the names of the role's variables
  tags: [hami_mock]
  decaf.gpu.variables:
    role: hami_mock
  when: hami_mock_state == 'present'

- name: Converge the device plugin
  tags: [hami_mock]
  decaf.gpu.scheduler_part:
    root: "{{ hami_mock_root }}"
    name: hami
    state: "{{ hami_mock_state }}"
    files:
      /etc/nvml-mock/hami-config.yaml: "{{ hami_mock_config | to_nice_yaml }}"
      /etc/nvml-mock/hami-cards.yaml: "{{ {'version': 1, 'cards': hami_mock_cards} | to_nice_yaml }}"
    service:
      - hami
      - --node-name={{ hami_mock_node_name }}
      - --kubeconfig={{ hami_mock_kubeconfig }}
      - --kubelet-dir={{ hami_mock_kubelet_dir }}
      - --device-config-file={{ '/etc/nvml-mock/hami-config.yaml' if hami_mock_config else '' }}
      - --cards-file=/etc/nvml-mock/hami-cards.yaml
      - "{{ '--gpus' if hami_mock_gpus | bool else '--no-gpus' }}"
