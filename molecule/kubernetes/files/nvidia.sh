export KUBECONFIG=/etc/kubernetes/kubelet.conf
features=/etc/kubernetes/node-feature-discovery/features.d/gfd
allocatable() { kubectl get node gpu-1 -o "jsonpath={.status.allocatable.nvidia\.com/${1//./\\.}}"; }
has() { [ "$(allocatable "$1")" = "$2" ]; }
logged() { journalctl --unit device-plugin --output cat; }
load() { nvidia-smi --query-gpu=uuid,utilization.gpu --format=csv,noheader,nounits; }
# plugin STRATEGY
plugin() {
    systemctl stop device-plugin 2>/dev/null || true
    systemd-run --quiet --collect --unit device-plugin nvidia-device-plugin --mig-strategy "$1" --driver-root-ctr-path /
}
# labelled STRATEGY LABEL...: kubectl puts the features on the node, in place of Node Feature Discovery.
labelled() {
    gpu-feature-discovery --oneshot --use-node-feature-api=false --mig-strategy "$1" --driver-root-ctr-path / \
        --node-name gpu-1 --kubeconfig "$KUBECONFIG" 2>/tmp/gfd.log || { cat /tmp/gfd.log >&2; false; }
    xargs kubectl label --overwrite node gpu-1 <$features >/dev/null
    for label in "${@:2}"; do
        kubectl get node -o name -l "nvidia.com/$label" | grep -q gpu-1 || { cat $features >&2; false; }
    done
}
# pod NAME RESOURCE: it lists its GPUs, and stays.
pod() {
    kubectl create -f - <<POD
{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "$1"}, "spec": {
  "nodeName": "gpu-1", "hostNetwork": true, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1,
  "containers": [{"name": "look", "image": "localhost/tiny:1", "command": ["sh", "-c", "nvidia-smi -L; exec sleep 600"],
    "resources": {"limits": {"nvidia.com/$2": 1}}}]}}
POD
    await says '^GPU 0' kubectl logs "$1"
}

# gpud takes an open port for a running fabric manager, and looks for the libraries by their paths.
listens() { (: </dev/tcp/127.0.0.1/6666) 2>/dev/null; }
await listens
systemctl stop nvidia-fabricmanager
if listens; then false; fi
systemctl start nvidia-fabricmanager
listens
ls -L /usr/lib/*-linux-gnu/lib{cuda,nvidia-ml}.so.1
says '^total 0$' ls -l /sys/class/infiniband/

labelled none gpu.count=2 gpu.product=NVIDIA-A100-SXM4-40GB gpu.memory=40960 gpu.family=ampere \
    gpu.compute.major=8 cuda.driver.major=570 mig.capable=true 'gpu.machine,nvidia.com/gpu.machine!=unknown'
plugin none
await has gpu 2

# A pod sees its own GPU, and is load on that one until it ends.
pod first gpu
own=$(kubectl logs first | grep -o 'GPU-[-0-9a-f]*')
[ "$(wc -w <<<"$own")" = 1 ]
await says "$own, 90" load
[ "$(load | grep -c ', 0$')" = 1 ]
says "^$own, sleep, 3[0-9]{4}" nvidia-smi --query-compute-apps=gpu_uuid,name,used_memory --format=csv,noheader
kubectl delete pod first
await says "$own, 0" load

# The plugin has dealt with the application's Xid by the time that it takes the critical one.
nvml-mock-ctl fault add --gpu 0 mmu-fault
await says 'Skipping event.*EventData:31 ' logged
nvml-mock-ctl fault add --gpu 1 double-bit-ecc
await has gpu 1
pod second gpu
says "$(nvidia-smi -i 0 --query-gpu=uuid --format=csv,noheader)" kubectl logs second
kubectl delete pod second
await says '^$' nvidia-smi --query-compute-apps=pid --format=csv,noheader
nvml-mock-ctl reset

nvml-mock-ctl mig --gpu all 3g.20gb 3g.20gb
labelled single gpu.count=4 gpu.product=NVIDIA-A100-SXM4-40GB-MIG-3g.20gb gpu.multiprocessors=42
plugin single
await has gpu 4

nvml-mock-ctl mig --gpu 1 --disable
nvml-mock-ctl mig --gpu 0 3g.20gb 1g.5gb 1g.5gb
labelled mixed mig.strategy=mixed mig-3g.20gb.count=1 mig-1g.5gb.count=2
plugin mixed
await has mig-1g.5gb 2
await has mig-3g.20gb 1
await has gpu 1
pod third mig-3g.20gb
says 'MIG 3g.20gb' kubectl logs third
await says '^1[0-9]{4} MiB' nvidia-smi --query-compute-apps=used_memory --format=csv,noheader
kubectl delete pod third
systemctl stop device-plugin kubelet
rm $features
