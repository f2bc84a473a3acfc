install -d -o slurm /var/cache/slurm
echo 'CgroupPlugin=disabled' >/etc/slurm/cgroup.conf
echo '# The site has a gres.conf already.' >/etc/slurm/gres.conf
cat >/etc/slurm/slurm.conf <<'CONFIG'
ClusterName=lab
SlurmctldHost=gpu-1(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/cache/slurm
SlurmdSpoolDir=/var/cache/slurmd
SlurmctldPidFile=/var/cache/slurm/pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
GresTypes=gpu
HealthCheckProgram=/usr/local/sbin/decaf-slurm-check
HealthCheckInterval=5
NodeName=gpu-1 NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES
CONFIG
systemctl start munge
