---
- name: Look at a node with a real kernel
  hosts: all
  gather_facts: false
  become: true
  vars:
    probe: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/probe"
    xid: "NVRM: Xid (PCI:0000:64:00): 79, GPU has fallen off the bus."
    look: &look |
      set -eux
      for _ in $(seq 60); do systemctl is-active nvidia-persistenced && break; sleep 1; done
      lspci -nn >/tmp/lspci
      test "$(grep -c '3D controller .0302.: NVIDIA .*.10de:2330. (rev a1)' /tmp/lspci)" = 27
      grep Virtio /tmp/lspci
      lsmod >/tmp/lsmod
      grep '^nvidia  *[0-9]*  *32 nvidia_' /tmp/lsmod
      grep ^virtio_blk /tmp/lsmod
      test -r /proc/driver/rtc
      nvidia-smi -L
      runuser -u lab -- unshare --user --map-root-user --pid --net --fork --mount-proc mount -t sysfs none /sys
  tasks:
    - name: Expect the GPUs beside the real devices and modules, and rootless containers to work
      ansible.builtin.shell: "{{ look }}"  # noqa: command-instead-of-shell
      changed_when: false

    - name: Build a static Go program
      ansible.builtin.command: go build -ldflags=-s -o {{ probe | quote }} {{ playbook_dir | quote }}/files/probe.go
      environment: {CGO_ENABLED: "0"}
      delegate_to: localhost
      become: false
      changed_when: false

    - name: Copy it
      ansible.builtin.copy:
        src: "{{ probe }}"
        dest: /run/decaf-probe/
        mode: "0644"

    - name: Lose a GPU
      decaf.gpu.failure:
        gpu: 1
        xid: 79

    - name: Expect the Xid once in each log, and the Go program to see it all
      ansible.builtin.shell: |
        set -eux
        for _ in $(seq 60); do journalctl -k --grep=fallen >/tmp/journal && break; sleep 1; done
        dmesg >/tmp/dmesg
        install /run/decaf-probe/probe /tmp/probe
        /tmp/probe >/tmp/seen
        for log in journal dmesg seen; do test "$(grep -cF '{{ xid }}' /tmp/$log)" = 1; done
        grep -F 'NVRM: GPU at PCI:0000:64:00: GPU-' /tmp/dmesg
        grep -x '/sys/bus/pci/devices/0000:53:00.0/class 0x030200' /tmp/seen
        test "$(grep -c 'information Model:.*NVIDIA H100' /tmp/seen)" = 27
        grep '^/proc/modules nvidia ' /tmp/seen
        grep -F '[/dev/nvidia0 /dev/nvidia1 /dev/nvidia10 ' /tmp/seen
        for _ in $(seq 60); do lspci -s 64: >/tmp/lspci; grep 'rev ff' /tmp/lspci && break; sleep 1; done
        grep 'rev ff' /tmp/lspci
      changed_when: false

    - name: Expect the host's own modules to come and go as before
      ansible.builtin.shell: |
        set -eux
        modprobe dummy
        grep ^dummy /proc/modules
        grep -x live /sys/module/dummy/initstate
        modinfo dummy
        /sbin/modprobe -r dummy
        for _ in $(seq 60); do test -e /sys/module/dummy || break; sleep 1; done
        test ! -e /sys/module/dummy
      changed_when: true

    - name: Expect root to be refused on a GPU what the kernel refuses on a real device  # noqa: risky-shell-pipe
      ansible.builtin.shell: |
        set -eux
        refused() { if sh -c "$2" 2>/tmp/error; then return 1; fi; grep "$1" /tmp/error; }
        both() {
          (cd /sys/bus/pci/devices/0000:00:00.0 && refused "$1" "$2")
          (cd /sys/bus/pci/devices/0000:53:00.0 && refused 'Read-only file system' "$2")
        }
        both 'Permission denied' 'echo 1 >rest'
        both 'Permission denied' 'echo 1 >vendor'
        for step in 'rm vendor' 'mv vendor old' 'mkdir new' 'ln -s vendor link'; do
          both 'Operation not permitted' "$step"
        done
        echo 1 >/sys/bus/pci/drivers_autoprobe
        udevadm trigger --dry-run --type=all
      changed_when: false

    - name: Expect the doctor to notice a kernel that drops the Xids
      ansible.builtin.shell: |
        set -eux
        before=$(cat /proc/sys/kernel/printk_devkmsg)
        echo off >/proc/sys/kernel/printk_devkmsg
        nvml-mock-ctl doctor >/tmp/doctor || true
        echo "$before" >/proc/sys/kernel/printk_devkmsg
        grep 'printk_devkmsg is off' /tmp/doctor
      changed_when: false

    - name: Expect a timed fault to outlast a step of the real clock
      ansible.builtin.shell: |
        set -eux
        nvml-mock-ctl fault add --gpu 0 overheat --for 1h
        date --set='+2 days'
        nvml-mock-ctl status >/tmp/status
        date --set='-2 days'
        grep 'ends_in: 3[45]' /tmp/status
        nvml-mock-ctl reset
      changed_when: true

- name: Follow the runbook, which ends in a reboot
  ansible.builtin.import_playbook: ../runbook/verify.yml

- name: Look again
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Expect the node to have come back by itself, healthy
      ansible.builtin.shell: *look  # noqa: command-instead-of-shell
      changed_when: false
