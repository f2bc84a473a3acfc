#!/bin/bash
# ADAPTERS [LID GUID up|down]...: expect so many adapters on the fabric, and these to be up or down.
set -euxo pipefail
adapters=$1
shift
for _ in $(seq 100); do
    [ "$(ibnetdiscover | grep -c ^Ca)" = "$adapters" ] && break
    sleep 0.3
done
test "$(ibnetdiscover | grep -c ^Ca)" = "$adapters"
test "$(ibv_devices | grep -c mlx5_)" = 2
ibstat mlx5_0 | grep 'State: Active'
sminfo | grep SMINFO_MASTER
while [ $# -gt 0 ]; do
    if [ "$3" = up ]; then
        ibping -f -c 2 "$1" | grep ' 0% packet loss'
        ibping -f -c 2 -G "$2" | grep ' 0% packet loss'
        iblinkinfo | grep "$2.*Active"
        perfquery "$1" | grep '^LinkDownedCounter:\.*0$'
    else
        ibping -f -c 1 -t 200 "$1" | grep '100% packet loss'
        if ibping -f -c 1 -t 200 -G "$2" || perfquery -t 200 "$1"; then exit 1; fi
        iblinkinfo | grep 'Down/ Polling'
    fi
    shift 3
done
