#!/bin/sh
# Gather what this node shows of its GPUs into one compressed log, under the usual name.
set -u
SECONDS_EACH=30

usage() {
    cat <<'END'
Usage: nvidia-bug-report.sh [OPTION]...
Decaf's. It writes what the node shows of its GPUs to nvidia-bug-report.log.gz.

  -o, --output-file FILE   Write FILE.gz instead
  --safe-mode              Leave out nvidia-smi, which a broken GPU can hang
  --extra-system-data      Add the kernel's view of memory, interrupts and processes
  -h, --help               Show this help
  -v, --version            Say whose script this is
END
}

fail() {
    printf 'nvidia-bug-report.sh: %s\n' "$1" >&2
    exit 1
}

log=nvidia-bug-report.log named='' safe='' extra=''
while [ $# -gt 0 ]; do
    case $1 in
    -o | --output-file)
        case ${2-} in '' | -*) fail "$1 needs a file's name" ;; esac
        [ -z "$named" ] || fail "$1 is given twice"
        named=yes
        log=$2
        shift
        ;;
    --safe-mode) safe=yes ;;
    --extra-system-data) extra=yes ;;
    -h | --help) usage; exit ;;
    -v | --version) echo "nvidia-bug-report.sh, Decaf's"; exit ;;
    *) fail "there is no option $1; see --help" ;;
    esac
    shift
done

heading() { printf '\n____________________________________________\n\n%s\n\n' "$1"; }

# A command that is missing, fails or hangs is a finding too.
command_output() {
    heading "$*"
    timeout -k 1 "$SECONDS_EACH" "$@" </dev/null 2>&1 || echo "It ended with status $?."
}

file_contents() {
    for path; do
        [ -f "$path" ] || continue
        heading "*** $path"
        cat "$path" 2>&1
    done
}

ask_the_gpus() {
    # Once it hangs, every later call would wait as long.
    timeout -k 1 "$SECONDS_EACH" nvidia-smi -L </dev/null >/dev/null 2>&1
    if [ $? -ge 124 ]; then
        heading "nvidia-smi is missing, or gave no answer in $SECONDS_EACH s"
        return
    fi
    command_output nvidia-smi
    command_output nvidia-smi --query
    command_output nvidia-smi nvlink --status
    command_output nvidia-smi nvlink --errorcounters
    command_output nvidia-smi nvlink --remotelinkinfo
    command_output nvidia-smi topo -m
}

report() {
    echo "Start of the bug report log, made by Decaf on a node with simulated GPUs."
    printf '\nDate: %s\nuname: %s\n' "$(date)" "$(uname -a)"
    file_contents /etc/os-release /proc/cmdline /proc/modules /proc/driver/nvidia/version \
        /proc/driver/nvidia/params /proc/driver/nvidia/gpus/*/information
    command_output lspci -d 10de: -vvnn
    command_output dmesg
    command_output journalctl --no-pager --boot --unit node-agent --unit nvidia-fabricmanager
    [ "$safe" ] || ask_the_gpus
    if [ "$extra" ]; then
        file_contents /proc/meminfo /proc/interrupts /proc/cpuinfo
        command_output ps -ef
    fi
    heading "End of the bug report log."
}

archive=$log.gz
partial=$(mktemp -- "$archive.XXXXXX") || fail "cannot write $archive"
trap 'rm -f -- "$partial"' EXIT
trap 'exit 1' HUP INT TERM
echo "Running nvidia-bug-report.sh..."
report | gzip >"$partial" || fail "cannot write $archive"
[ ! -e "$archive" ] || mv -f -- "$archive" "$log.old.gz" || fail "cannot move the last $archive"
chmod '=rw' -- "$partial" && mv -f -- "$partial" "$archive" || fail "cannot write $archive"
printf 'Complete. The report is %s\n' "$archive"
