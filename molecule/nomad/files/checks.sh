devices() {
    nomad node status -self -json | python3 -c 'import json, sys
for group in json.load(sys.stdin)["NodeResources"]["Devices"]:
    for device in group["Instances"]:
        print(group["Vendor"], group["Type"], group["Name"], device["ID"], device["Healthy"], device["HealthDescription"])'
}
healthy() { [ "$(devices | grep -c ' True')" = "$1" ]; }
uuid() { nvidia-smi -i "$1" --query-gpu=uuid --format=csv,noheader; }
# job NAME COUNT [SECONDS]: it writes its GPUs to /tmp/NAME.
job() {
    nomad job run -detach - <<JOB
job "$1" {
  type = "batch"
  task "look" {
    driver = "raw_exec"
    config {
      command = "/bin/sh"
      args    = ["-c", "printenv NVIDIA_VISIBLE_DEVICES >/tmp/$1; sleep ${3:-0}"]
    }
    resources {
      device "nvidia/gpu" {
        count = $2
        constraint {
          attribute = "\${device.attr.memory}"
          operator  = ">="
          value     = "30 GiB"
        }
      }
    }
  }
}
JOB
}
first=$(uuid 0) second=$(uuid 1) third=$(uuid 2)

await healthy 3
says "^nvidia gpu NVIDIA H100 80GB HBM3 $first True" devices
if devices | grep GPU-ignored; then false; fi
for text in 'driver_version += 580' 'memory += 81559 MiB' 'power += 700 W' 'Temperature += 29 C'; do
    await says "$text" nomad node status -self -verbose -stats
done
# A task is load on its GPU until it ends.
job one 1 600
await grep -E "^($first|$second|$third)$" /tmp/one
load() { nvidia-smi -i "$(cat /tmp/one)" --query-gpu=utilization.gpu --format=csv,noheader; }
await says '^90' load
nomad job stop -detach one
await says '^0' load

# Only the lost GPU is unhealthy, and it gets no work until it is healed.
nvml-mock-ctl fault add --gpu 1 fallen-off-bus
await says "$second False lost" devices
healthy 2
job two 2
await test -s /tmp/two
[ "$(tr , '\n' </tmp/two | sort)" = "$(printf '%s\n' "$first" "$third" | sort)" ]
job three 3
await says 'Placement Failure' nomad job status three
test ! -e /tmp/three
nvml-mock-ctl reset
await healthy 3
nomad job eval -detach three  # Nomad does not look at a blocked job again for a change of health.
await grep "$second" /tmp/three

nvml-mock-ctl mig --gpu 0 3g.40gb 1g.10gb
await says 'MIG 3g.40gb MIG-\S+ True' devices
if devices | grep "$first"; then false; fi
