state=/var/cache/kubernetes
mkdir -p $state /etc/kubernetes/node-feature-discovery/features.d /var/lib/kubelet
echo 'lab-token,admin,admin,system:masters' >$state/tokens
ssh-keygen -q -t rsa -m PEM -N '' -f $state/accounts
cat >/etc/kubernetes/kubelet.conf <<CONFIG
{"apiVersion": "v1", "kind": "Config", "current-context": "lab",
 "clusters": [{"name": "lab", "cluster": {"server": "https://10.77.0.1:6443", "certificate-authority": "$state/apiserver.crt"}}],
 "users": [{"name": "lab", "user": {"token": "lab-token"}}],
 "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}]}
CONFIG
cat >$state/kubelet.yaml <<'CONFIG'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
nodeStatusUpdateFrequency: 1s
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
# The rest is for a lab host, which has no cgroup controllers.
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
featureGates: {KubeletInUserNamespace: true}
CONFIG
cat >/etc/containerd/config.toml <<'CONFIG'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/tiny:1"
  disable_cgroup = true
  disable_apparmor = true
  disable_hugetlb_controller = true
  restrict_oom_score_adj = true
CONFIG
ln -sf /dev/console /dev/kmsg
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
    echo "${setting#*=}" >"$state/$(basename "${setting%=*}")"
    mount --bind "$state/$(basename "${setting%=*}")" "/proc/sys/${setting%=*}"
done
unit() { printf '[Service]\nExecStart=/usr/local/bin/%s\nRestart=always\nRestartSec=1\nTimeoutStopSec=5\n' "$*" >"/run/systemd/system/$1.service"; }
unit etcd --data-dir=/run/etcd --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379
unit kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=$state --advertise-address=10.77.0.1 \
    --token-auth-file=$state/tokens --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer=https://lab \
    --service-account-key-file=$state/accounts --service-account-signing-key-file=$state/accounts \
    --disable-admission-plugins=ServiceAccount
unit kubelet --config=$state/kubelet.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --node-ip=10.77.0.1
systemctl daemon-reload
systemctl start containerd etcd kube-apiserver
export KUBECONFIG=/etc/kubernetes/kubelet.conf
await kubectl get namespace kube-system default
systemctl start kubelet
kubectl -n kube-system create configmap hami-scheduler-device --from-file=device-config.yaml=/dev/stdin <<'CONFIG'
nvidia:
  resourceCountName: nvidia.com/gpu
  resourceMemoryName: nvidia.com/gpumem
  resourceMemoryPercentageName: nvidia.com/gpumem-percentage
  resourceCoreName: nvidia.com/gpucores
  deviceSplitCount: 10
  defaultMemory: 0
hygon: {resourceCountName: hygon.com/dcunum, resourceMemoryName: hygon.com/dcumem, resourceCoreName: hygon.com/dcucores}
vnpus:
  hamiVnpuCore: true
  configs:
    - chipName: 910B4
      commonWord: Ascend910B4
      resourceName: huawei.com/Ascend910B4
      resourceMemoryName: huawei.com/Ascend910B4-memory
      resourceCoreName: huawei.com/Ascend910B4-core
    - {chipName: 310P3, commonWord: Ascend310P, resourceName: huawei.com/Ascend310P, resourceMemoryName: huawei.com/Ascend310P-memory}
CONFIG
await kubectl get node gpu-1
