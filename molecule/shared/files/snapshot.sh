#!/bin/sh
# One line for each thing that an install could leave behind.
find /etc /opt /usr/local /var/lib /dev/nvidia* /run/nv* /run/cdi /run/decaf -xdev \
    \( -path /var/lib/systemd -o -path /var/lib/sudo -o -path '/var/lib/container*' \) -prune -o \
    -printf '%p %y %m %u %l\n' 2>/dev/null | sort
find /etc /opt /usr/local -xdev -type f -size -1024k -exec sha256sum {} + | sort
grep -E ' /(proc/(driver|modules)|sys/(bus|module)|run/(nv|decaf))' /proc/self/mounts | sort
systemctl list-units --all --plain --no-legend 'node-agent*'
pgrep -af 'decaf/.*node-[a]gent' || true
