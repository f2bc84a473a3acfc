---
# decaf_containerd, decaf_imex, decaf_nomad, decaf_hami, decaf_node_health and decaf_slurm each add a
# role when true, and remove it when false.
- name: Turn hosts into GPU nodes
  hosts: "{{ lookup('decaf.gpu.play_hosts') }}"
  strategy: "{{ lookup('decaf.gpu.linear_strategy') }}"
  serial: "{{ decaf_serial | default(0) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Check the variables
      tags: [always]
      decaf.gpu.variables:
        playbook: site
      run_once: true  # noqa: run-once[task]

    # The checks come first, so that bad input stops a host before anything on it changes.
    - name: Render the agent's configuration
      tags: [containerd_nvidia, imex]  # Their settings go to the agent.
      ansible.builtin.import_role:
        name: decaf.gpu.node_agent
        tasks_from: render
        public: true

    - name: Check the host, and whether it is converged
      ansible.builtin.import_role:
        name: decaf.gpu.nvml_mock
        tasks_from: preflight
      vars:
        nvml_mock_agent: >-
          {{ dict(files=node_agent_files, ib_secret=node_agent_shared_secret, unit=node_agent_rendered.unit,
                  settings={'node_agent': node_agent_rendered.settings})
             if node_agent_rendered.settings is defined and node_agent_root == nvml_mock_root
               and not nvml_mock_with_optional_roles | bool else none }}
        nvml_mock_with_optional_roles: >-
          {{ decaf_containerd is defined or decaf_imex is defined or decaf_nomad is defined or decaf_hami is defined
             or decaf_node_health is defined or decaf_slurm is defined }}

    - name: Finish with the hosts that are converged
      ansible.builtin.meta: end_host
      when: nvml_mock_preflight.converged | default(false)

    - name: Check that the toolkit is available
      ansible.builtin.import_role:
        name: decaf.gpu.containerd_nvidia
        tasks_from: files
      check_mode: true
      when: decaf_containerd | default(false) | bool

    - name: Check that the IMEX archive is available
      ansible.builtin.import_role:
        name: decaf.gpu.imex
        tasks_from: files
      check_mode: true
      when: decaf_imex | default(false) | bool

    - name: Install the library and the commands
      ansible.builtin.import_role:
        name: decaf.gpu.nvml_mock
        tasks_from: install

    - name: Supply the toolkit
      ansible.builtin.import_role:
        name: decaf.gpu.containerd_nvidia
        tasks_from: files
      when: decaf_containerd | default(false) | bool

    - name: Supply the IMEX archive
      ansible.builtin.import_role:
        name: decaf.gpu.imex
        tasks_from: files
      when: decaf_imex | default(false) | bool

    - name: Run the agent
      tags: [containerd_nvidia, imex]  # Their settings go to the agent.
      ansible.builtin.import_role:
        name: decaf.gpu.node_agent
        tasks_from: service
      vars:
        node_agent_other_settings: >-
          {{ {} | combine(
               {'containerd_nvidia': containerd_nvidia_supplied.settings | default(none)}
                 if decaf_containerd is defined and containerd_nvidia_supplied is defined else {},
               {'imex': imex_supplied.settings | default(none)}
                 if decaf_imex is defined and imex_supplied is defined else {}) }}

    - name: Remove the toolkit, now that the agent has let go of it
      ansible.builtin.import_role:
        name: decaf.gpu.containerd_nvidia
        tasks_from: files
      vars:
        containerd_nvidia_state: absent
      when: not decaf_containerd | default(true) | bool

    - name: Remove the IMEX archive
      ansible.builtin.import_role:
        name: decaf.gpu.imex
        tasks_from: files
      vars:
        imex_state: absent
      when: not decaf_imex | default(true) | bool

    - name: Apply the schedulers' roles
      tags: [always]  # Their tasks have tags of their own.
      ansible.builtin.include_role:
        name: decaf.gpu.{{ decaf_part.0 }}
      loop: "{{ decaf_parts | rejectattr('1', 'none') | list }}"
      loop_control:
        loop_var: decaf_part
      vars:
        decaf_parts:
          - [nomad_gpu, "{{ decaf_nomad | default(none) }}"]
          - [hami_mock, "{{ decaf_hami | default(none) }}"]
          - [node_health, "{{ decaf_node_health | default(none) }}"]
          - [slurm_gres, "{{ decaf_slurm | default(none) }}"]
        decaf_part_state: "{{ 'present' if decaf_part.1 | bool else 'absent' }}"

# A play of its own: under decaf_serial, the first hosts are done before their peers are up.
- name: Check the InfiniBand fabric
  hosts: "{{ lookup('decaf.gpu.play_hosts') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Wait until the fabric is whole
      tags: [node_agent]
      decaf.gpu.infiniband_check:
        root: "{{ node_agent_root | default(decaf_root | default('/')) }}"
        running: >-
          {{ ansible_play_hosts_all | map('extract', hostvars)
             | map(attribute='node_agent_rendered.settings.NODE_NAME', default='') | select | list }}
        timeout: "{{ node_agent_ready_timeout | default(60) }}"
      when: node_agent_rendered.settings.MOCK_IB_PING_FABRIC | default(false) | bool
