"""The two ways to boot a host. Each script gets the layers, the host's folder and its name.

They run in the host's own mount and network namespaces, so the machine never sees their mounts.
"""

from __future__ import annotations

import os

_MOUNT_ROOT = """
mount -t overlay overlay -o "lowerdir=$1,upperdir=$2/upper,workdir=$2/work" "$2/root"
"""
AS_CONTAINER = f"""{_MOUNT_ROOT}
mkdir -p /run/systemd/nspawn && mount -t tmpfs tmpfs /run/systemd/nspawn
fuse=$(test ! -c /dev/fuse || echo --bind=/dev/fuse)
until systemd-nspawn --boot --quiet --directory="$2/root" --machine="$3" --register=no $fuse \
    --capability=CAP_NET_ADMIN --system-call-filter='@keyring bpf' \
    --bind="$2/containerd:/var/lib/containerd" --bind="$2/containers:/var/lib/containers" \
    --keep-unit --resolv-conf=off --timezone=off --link-journal=no --console=read-only
do test $? = 133; done  # That code asks for a reboot.
"""
# On some machines /dev/kvm opens but the guest hangs, so KVM is opt-in.
_ACCELERATOR = "kvm" if os.environ.get("DECAF_LAB_KVM") else "tcg"
AS_VM = f"""{_MOUNT_ROOT}
mkfs.ext4 -q -O ^has_journal -d "$2/root" "$2/disk" 3G
exec qemu-system-x86_64 -accel {_ACCELERATOR} -m 1024 -nodefaults -display none -serial stdio \\
    -kernel "$2"/root/boot/vmlinuz-* -initrd "$2"/root/boot/initrd.img-* \\
    -append "root=/dev/vda rw console=ttyS0 mitigations=off fsck.mode=skip \\
systemd.wants=systemd-networkd.service" \\
    -drive "file=$2/disk,format=raw,if=virtio,cache=unsafe" -device virtio-rng-pci \\
    -netdev user,id=lab,restrict=on,hostfwd=tcp:127.0.0.1:22-:22 \\
    -device virtio-net-pci,netdev=lab,romfile=
"""
ENVIRONMENT = {"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1", "SYSTEMD_NSPAWN_LOCK": "0"}
