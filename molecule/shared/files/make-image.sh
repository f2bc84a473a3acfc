#!/bin/sh
# [PROGRAM...]: build an image from this host's own files, with no Python and no loader cache.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/root/usr/bin" "$work/root/usr/lib" "$work/root/usr/lib64" "$work/root/etc"
ln -s usr/bin usr/lib usr/lib64 "$work/root"
for program in /usr/bin/sh /usr/bin/sleep "$@"; do
    cp -L --parents "$program" $(ldd "$program" 2>/dev/null | grep -o '/[^ ]*' | sed 's|^/lib|/usr/lib|') "$work/root"
done
tar -C "$work/root" -cf "$work/root.tar" .
podman import --quiet --change 'CMD ["/bin/sleep", "infinity"]' "$work/root.tar" localhost/tiny:1
systemctl is-active --quiet containerd || exit 0
podman save --quiet --output "$work/image.tar" localhost/tiny:1
ctr --namespace k8s.io images import "$work/image.tar"
