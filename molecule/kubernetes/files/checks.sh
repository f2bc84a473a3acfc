export KUBECONFIG=/etc/kubernetes/kubelet.conf
# offers RESOURCE=AMOUNT...
offers() {
    local have
    have=$(kubectl get node gpu-1 -o go-template='{{range $k, $v := .status.allocatable}}{{$k}}={{$v}} {{end}}')
    for pair; do [[ " $have" == *" $pair "* ]] || { echo "$have" >&2; return 1; }; done
}
node() { kubectl get node gpu-1 -o yaml; }
registered() { kubectl get node gpu-1 -o 'jsonpath={.metadata.annotations.hami\.io/node-nvidia-register}'; }
report() { kubectl -n mindx-dl get configmap mindx-dl-nodeinfo-gpu-1 -o yaml; }
logged() { journalctl --unit "$1" --output cat; }
gpu=(nvidia.com/gpu=10 nvidia.com/gpumem=81920 nvidia.com/gpucores=100 nvidia.com/gpumem-percentage=100)

await offers "${gpu[@]}" huawei.com/Ascend910B4=8 huawei.com/Ascend910B4-memory=65536 \
    huawei.com/Ascend910B4-core=200 hygon.com/dcunum=2 hygon.com/dcumem=32768 hygon.com/dcucores=200
says '"type":"NVIDIA A100-SXM4-80GB"' registered

kubectl annotate node gpu-1 hami.io/mutex.lock=held
kubectl create -f - <<'POD'
{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "look"}, "spec": {
  "nodeName": "gpu-1", "hostNetwork": true, "restartPolicy": "Never", "containers": [{
    "name": "look", "image": "localhost/tiny:1", "command": ["nvidia-smi", "-L"],
    "resources": {"limits": {"nvidia.com/gpu": 1, "nvidia.com/gpumem": 3000}}}]}}
POD
await says "GPU 0: NVIDIA A100-SXM4-80GB .UUID: $(nvidia-smi --query-gpu=uuid --format=csv,noheader)" kubectl logs look
if node | grep mutex.lock; then false; fi
kubectl delete pod look

nvml-mock-ctl fault add --gpu 0 fallen-off-bus
await offers nvidia.com/gpu=0 nvidia.com/gpumem=0 hygon.com/dcumem=32768
says '"health":false' registered
await says '"FaultLevel":"SeparateFault".*"NodeStatus":"UnHealthy"' report
says 'mx-consumer-cim: "true"' report
nvml-mock-ctl reset
await offers "${gpu[@]}"
await says 'not found' report

# The node's annotation beats the config's soft mode. A hand-written card counts, and a bad one changes nothing.
kubectl annotate node gpu-1 hami-vnpu-core=false 'hami.io/node-register-Ascend310P=[{"id":"P","devmem":21527,"health":true}]'
await offers huawei.com/Ascend910B4-core=0 huawei.com/Ascend310P-memory=21527
kubectl annotate --overwrite node gpu-1 'hami.io/node-register-Ascend310P=[{"id":'
kubectl -n kube-system patch configmap hami-scheduler-device -p '{"data": {"device-config.yaml": "nvidia: {memoryFactor: x}"}}'
await says 'annotation hami.io/node-register-Ascend310P: not valid JSON' logged decaf-hami
await says 'device-config.yaml:1: nvidia.memoryFactor' logged decaf-hami
offers "${gpu[@]}" huawei.com/Ascend310P-memory=21527

# More memory than kubelet can take is not shown as none.
kubectl annotate --overwrite node gpu-1 'hami.io/node-register-Ascend310P=[{"id":"P","devmem":600000,"health":true}]'
await says 'Ascend310P-memory: "?2[0-9]{5}' node
says 'set memoryFactor to 3' logged decaf-hami
kubectl annotate node gpu-1 hami.io/node-register-Ascend310P-

# Both servers go away and come back.
since=$(date +%s)
complaints() { journalctl --unit "$1" --since "@$since" | grep -c 'API server does not answer'; }
systemctl stop kube-apiserver
nvml-mock-ctl fault add --gpu 0 hang
await complaints decaf-node-health
await complaints decaf-hami
sleep 4 # Long enough for two more tries.
[ "$(complaints decaf-node-health) $(complaints decaf-hami)" = "1 1" ]
systemctl restart kube-apiserver kubelet
await says 'DECAF002' report
nvml-mock-ctl reset
await says '"health":true.*"mode"' registered
await offers "${gpu[@]}" hygon.com/dcumem=32768
