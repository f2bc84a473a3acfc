#!/bin/sh
# Prints a port of this machine's loopback that leads to a host's Prometheus, until the lab is down.
set -eu
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
ssh -F /var/lib/decaf-lab/drill/ssh_config -fNM -o ExitOnForwardFailure=yes \
    -L "127.0.0.1:$port:127.0.0.1:9090" "$1" </dev/null >/dev/null 2>&1
echo "$port"
