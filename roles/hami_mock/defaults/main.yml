---
hami_mock_state: "{{ decaf_part_state | default('present') }}"  # The playbook site sets that.
hami_mock_root: "{{ decaf_root | default('/') }}"
hami_mock_node_name: "{{ node_agent_node_name | default(inventory_hostname) }}"
hami_mock_kubeconfig: /etc/kubernetes/kubelet.conf
hami_mock_kubelet_dir: /var/lib/kubelet/device-plugins
hami_mock_config: {}
hami_mock_gpus: true
hami_mock_cards: {}
