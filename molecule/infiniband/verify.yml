---
- name: Use the fabric
  hosts: all
  gather_facts: false
  become: true
  vars:
    first: "{{ hostvars['gpu-1'].own.stdout }}"
    second: "{{ hostvars['gpu-2'].own.stdout }}"
    third: "{{ hostvars['gpu-3'].own.stdout }}"
  tasks:
    - name: Note the LID and GUID of each host's second adapter  # noqa: risky-shell-pipe
      ansible.builtin.shell: ibstat mlx5_1 | awk '/Base lid|Port GUID/ { printf "%s ", $3 }'
      register: own
      changed_when: false

    - name: Expect every host to reach all three
      ansible.builtin.script: look.sh 6 {{ first }} up {{ second }} up {{ third }} up
      changed_when: false

    - name: Take a port down
      decaf.gpu.fault:
        name: ib-port-down
        gpu: 1
      when: inventory_hostname == 'gpu-2'

    - name: Expect it to be gone for all
      ansible.builtin.script: look.sh 5 {{ first }} up {{ second }} down {{ third }} up
      changed_when: false

    - name: Build an image
      ansible.builtin.script: >-
        ../shared/files/make-image.sh /usr/sbin/ibstat /usr/sbin/ibstatus /usr/bin/cat /usr/bin/ls /usr/bin/sed
        /usr/bin/lspci
      when: inventory_hostname == 'gpu-2'

    - name: Expect its own host, and a container there, to say so  # noqa: risky-shell-pipe
      ansible.builtin.shell: |
        set -eux
        inside() { podman run --rm --network=none --pids-limit=0 --device nvidia.com/gpu=0 localhost/tiny:1 "$@"; }
        ibstat mlx5_1 | grep 'State: Down'
        perfquery $(({{ second.split().0 }} - 2)) 2 | grep '^LinkDownedCounter:\.*1$'
        grep -x 1 /sys/class/infiniband/mlx5_1/ports/1/counters/link_downed
        test "$(lspci | grep -c Mellanox)" = 2
        test -e /sys/class/net/eth0/address
        inside ibstat mlx5_1 | grep 'State: Down'
        inside ibstatus mlx5_0 | grep '400 Gb/sec (4X NDR)'
        inside sh -c 'test -e /sys/class/net/lo/address && ! test -e /sys/class/net/eth0'
        inside sh -c '! echo x >/sys/class/infiniband/x'
        with_sys() { podman run --rm --network=none --pids-limit=0 -v "/sys:$1:ro" localhost/tiny:1 lspci -n -O "sysfs.path=$1/bus/pci"; }
        test "$(with_sys /sys)" = "$(lspci -n)"
        test "$(with_sys /host/sys)" = "$(lspci -n)"
      changed_when: false
      when: inventory_hostname == 'gpu-2'

    - name: Heal it
      decaf.gpu.fault:
        name: ib-port-down
        state: absent

    - name: Expect it back
      ansible.builtin.script: look.sh 6 {{ first }} up {{ second }} up {{ third }} up
      changed_when: false

    - name: Expect a host that stops to drop out, and then to come back
      ansible.builtin.include_tasks: tasks/away.yml
      loop:
        - {state: stopped, adapters: 4, port: down}
        - {state: started, adapters: 6, port: up}

    - name: Expect the secret in no log and on no command line  # noqa: risky-shell-pipe
      ansible.builtin.shell: |
        set -eu
        test "$(stat -c %a /etc/nvml-mock/ib-secret)" = 600
        ! { journalctl; cat /proc/[0-9]*/cmdline /etc/nvml-mock/agent.env; } | grep -aFf /etc/nvml-mock/ib-secret
      changed_when: false
