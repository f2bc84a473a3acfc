"""The root filesystem that all lab hosts share: built once, then cached."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
from pathlib import Path

from decaf_lab.shell import run

CACHE = Path("/var/cache/decaf-lab")
SUITE = "trixie"
USER = "lab"
# No pip and no compiler: the roles must not need them.
PACKAGES = (
    "systemd,systemd-sysv,dbus,python3,openssh-server,sudo,procps,psmisc,lsof,pciutils,kmod,udev,"
    "containerd,runc,podman,netavark,linux-image-cloud-amd64,"
    "infiniband-diags,ibverbs-utils,ibverbs-providers,slurmctld,slurmd,slurm-client"
)
SETUP = f"""
useradd --create-home --shell /bin/sh --password '*' {USER}
echo '{USER} ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/lab
echo 'AuthorizedKeysFile /etc/ssh/lab_keys' > /etc/ssh/sshd_config.d/lab.conf
systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer console-getty.service
systemctl disable containerd podman podman.socket podman-restart podman-auto-update.timer
systemctl disable slurmctld slurmd munge
printf '[Match]\\nName=en*\\n[Network]\\nDHCP=ipv4\\n' > /etc/systemd/network/vm.network
: > /etc/resolv.conf
: > /etc/machine-id
"""


def ensure_image() -> Path:
    recipe = hashlib.sha256(f"{SUITE}{PACKAGES}{SETUP}".encode()).hexdigest()[:12]
    image = CACHE / f"{SUITE}-{recipe}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            partial = image.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            mirror = os.environ.get("DECAF_LAB_MIRROR", "").split()
            options = ["--mode=root", "--variant=apt", f"--include={PACKAGES}"]
            run("unshare", "--mount", "mmdebstrap", *options, SUITE, partial, *mirror)
            run("chroot", partial, "/bin/sh", "-e", stdin=SETUP)
            partial.rename(image)
    return image
