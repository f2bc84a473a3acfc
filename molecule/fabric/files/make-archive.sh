#!/bin/sh
# make-archive.sh FILE: an archive laid out like NVIDIA's, whose programs print their arguments.
set -eu
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
mkdir -p top/usr/bin top/etc/nvidia-imex top/usr/share/doc
printf '#!/bin/sh\necho "$@"\n' | tee top/usr/bin/nvidia-imex >top/usr/bin/nvidia-imex-ctl
touch top/LICENSE top/etc/nvidia-imex/config.cfg top/usr/share/doc/third-party-notices.txt
tar -cJf "$1" top
sha256sum <"$1" | cut -c1-64 >"$1.sha256"
