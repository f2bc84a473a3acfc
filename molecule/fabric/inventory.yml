---
all:
  vars:
    ansible_ssh_common_args: -F /var/lib/decaf-lab/fabric/ssh_config
    ansible_control_path_dir: /var/lib/decaf-lab/fabric
    node_agent_feature_gates: {IMEXDownload: false}
    node_agent_profile: gb200
    node_agent_domain: rack-1
    node_agent_domain_uuid: 00000000-0000-0000-0000-0000000000ab
    decaf_imex: true
    imex_archive: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/imex.tar.xz"
    imex_sha256: "{{ lookup('ansible.builtin.file', imex_archive ~ '.sha256') }}"
  children:
    left:
      vars: {node_agent_clique: 1}
      hosts:
        gpu-[1:2]:
    right:
      vars: {node_agent_clique: 2}
      hosts:
        gpu-3:
