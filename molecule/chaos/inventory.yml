---
all:
  vars:
    ansible_ssh_common_args: -F /var/lib/decaf-lab/chaos/ssh_config
    ansible_control_path_dir: /var/lib/decaf-lab/chaos
    ansible_python_interpreter: /usr/bin/python3
    node_agent_feature_gates: {IMEXDownload: false}
    node_agent_kernel_log: /run/kernel.log
    decaf_campaign: "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_DIRECTORY') }}/files/drill.yml"
    decaf_report_dir: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
  children:
    hopper:
      hosts:
        gpu-[1:2]:
    racks:
      vars:
        node_agent_profile: gb200
        node_agent_domain: hall
      hosts:
        gpu-[3:4]: {node_agent_clique: 1}
        gpu-5: {node_agent_clique: 2}
