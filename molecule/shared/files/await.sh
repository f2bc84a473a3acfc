# For verify scripts to source.
set -euo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR

# await COMMAND...: until it succeeds. The limit only ends a hang.
await() {
    local deadline=$((SECONDS + 180))
    while [ $SECONDS -lt $deadline ]; do
        if "$@" >/dev/null 2>&1; then return; fi
        sleep 0.3
    done
    "$@"
}

# says PATTERN COMMAND...
says() {
    local output
    output=$("${@:2}" 2>&1) || true
    grep -E -- "$1" <<<"$output" || { echo "$output" >&2; return 1; }
}
