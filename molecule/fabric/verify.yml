---
- name: Look at the fabric
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Expect two cliques
      ansible.builtin.import_tasks: tasks/expect.yml
      vars:
        clique: "{{ 1 if inventory_hostname in groups.left else 2 }}"

    - name: Expect IMEX to be staged
      ansible.builtin.shell: |
        set -eux
        cd /var/lib/nvml-mock
        test "$(driver/usr/bin/nvidia-imex -c config.cfg)" = "-c config.cfg --nogpu"
        test "$(stat -c %Hr:%Lr:%a /dev/nvidia-caps-imex-channels/channel2047)" = 235:2047:666
        grep -x 'DeviceFileMinor: 4323' /proc/driver/nvidia/capabilities/fabric-imex-mgmt
        grep -x '235 nvidia-caps-imex-channels' imex/proc-devices
        grep nvidia-imex.real /var/run/cdi/nvidia.yaml
        test -e fabric-state/fabricmanager.ready
      changed_when: false

    - name: Note the agent's pid
      ansible.builtin.set_fact:
        first_pid: "{{ (status.content | b64decode | from_json).pid }}"

    - name: Move gpu-2 to the other clique
      ansible.builtin.set_fact:
        node_agent_clique: 2
      when: inventory_hostname == 'gpu-2'

- name: Roll that out
  ansible.builtin.import_playbook: ../../playbooks/site.yml

- name: Look again
  hosts: all
  gather_facts: false
  tasks:
    - name: Expect the move
      ansible.builtin.import_tasks: tasks/expect.yml
      vars:
        clique: "{{ 1 if inventory_hostname == 'gpu-1' else 2 }}"

    - name: Expect no restart
      ansible.builtin.assert:
        that: (status.content | b64decode | from_json).pid == first_pid | int
        quiet: true
