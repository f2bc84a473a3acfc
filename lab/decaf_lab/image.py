"""The root filesystem that all lab hosts share: built once, then cached."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from decaf_lab import cgroups
from decaf_lab.builds import CGROUP, Say, follow, quiet
from decaf_lab.shell import LabError, run, try_lock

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
# Given the image, the layer's folder and the packages. It borrows this machine's way to the mirror.
ADD_PACKAGES = """
image=$1 layer=$2 && shift 2
mkdir -m 755 "$layer/upper" "$layer/work" "$layer/root" && root=$layer/root
mount -t overlay overlay -o "lowerdir=$image,upperdir=$layer/upper,workdir=$layer/work" "$root"
mount -t proc proc "$root/proc" && mount --rbind /dev "$root/dev" && mount -t tmpfs run "$root/run"
for name in resolv.conf hosts; do
    touch "$root/etc/$name" && mount --bind -o ro "/etc/$name" "$root/etc/$name"
done
printf '#!/bin/sh\\nexit 101\\n' >"$root/usr/sbin/policy-rc.d"
chmod 755 "$root/usr/sbin/policy-rc.d"
export DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 TMPDIR=/tmp
chroot "$root" apt-get -q --error-on=any update
chroot "$root" apt-get -qy --no-install-recommends install "$@"
rm -r "$root/usr/sbin/policy-rc.d" "$root"/var/lib/apt/lists/* && chroot "$root" apt-get clean
"""


def paths(packages: Sequence[str]) -> tuple[Path, Path]:
    """Where the layer with those packages is kept, and the image below it."""
    image = CACHE / f"{SUITE}-{_digest(SUITE + PACKAGES + SETUP)}"
    return CACHE / f"{image.name}+{_digest(' '.join(packages) + ADD_PACKAGES)}", image


def ensure_image(packages: Sequence[str] = (), say: Say = quiet) -> list[Path]:
    """Its layers, the top one first."""
    for name in packages:
        if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]", name):
            raise LabError(f"{name!r} is not the name of a Debian package")
    layer, image = paths(packages)
    with _building(image, say) as partial:
        if partial:
            say("Building the hosts' image. It takes a few minutes, once.")
            mirror = os.environ.get("DECAF_LAB_MIRROR", "").split()
            options = ["--mode=root", "--variant=apt", f"--include={PACKAGES}", SUITE]
            follow(["unshare", "--mount", "mmdebstrap", *options, partial, *mirror], say)
            run("chroot", partial, "/bin/sh", "-e", stdin=SETUP)
    if not packages:
        return [image]
    with _building(layer, say) as partial:
        if partial:
            say(f"Adding {', '.join(packages)} to the image, once.")
            partial.mkdir()
            script = ["sh", "-ec", ADD_PACKAGES, "add", str(image), str(partial), *packages]
            follow(["unshare", "--mount", *script], say)
    return [layer / "upper", image]


def remove_unfinished() -> bool:
    """What a killed build has left, unless a build is under way. Returns whether there was any."""
    if not CACHE.exists():
        return False
    with (CACHE / "lock").open("w") as lock:
        return try_lock(lock) and _remove_partial()


def _remove_partial() -> bool:
    cgroups.destroy(CGROUP)
    found = list(CACHE.glob("*.partial"))
    for partial in found:
        shutil.rmtree(partial)
    return bool(found)


def _digest(recipe: str) -> str:
    return hashlib.sha256(recipe.encode()).hexdigest()[:12]


@contextlib.contextmanager
def _building(path: Path, say: Say) -> Iterator[Path | None]:
    """Yield a name to fill, which then becomes `path`, or None if that is there."""
    if path.exists():
        yield None
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        if not try_lock(lock):
            say("Waiting for another run, which is building an image.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        _remove_partial()
        partial = None if path.exists() else path.with_suffix(".partial")
        try:
            yield partial
            if partial:
                partial.rename(path)
        finally:
            _remove_partial()
