---
argument_specs:
  main:
    short_description: Register HAMi's resources with an installed kubelet
    description: The playbook decaf.gpu.site applies this role. Its README has the details.
    options:
      hami_mock_state:
        description: "`absent` removes it. It is `present` by default."
        type: str
        choices: [present, absent]
      hami_mock_root:
        description: "The folder that holds the node. It follows `decaf_root`, and else is `/`."
        type: str
      hami_mock_node_name:
        description: "The Node's name in the cluster. Empty takes the agent's."
        type: str
      hami_mock_kubeconfig:
        description: On the host. It must let it get and patch its Node, and read the ConfigMap.
        type: str
        default: /etc/kubernetes/kubelet.conf
      hami_mock_kubelet_dir:
        description: Where kubelet's socket is.
        type: str
        default: /var/lib/kubelet/device-plugins
      hami_mock_config:
        description: HAMi's device config, in place of its ConfigMap.
        type: dict
        default: {}
      hami_mock_gpus:
        description: Whether the NVIDIA cards are the node's GPUs.
        type: bool
        default: true
      hami_mock_cards:
        description: Cards to declare, under `nvidia`, `hygon` or an Ascend chip's word.
        type: dict
        default: {}
