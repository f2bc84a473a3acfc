state() { sinfo --noheader --format='%T %E'; }

systemctl start slurmctld slurmd
await says '^idle' state
says '^[0-3],[0-3]$' timeout 60 srun --gres=gpu:2 printenv CUDA_VISIBLE_DEVICES
says 'H100' timeout 60 srun --gres=gpu:2 nvidia-smi -L

# A job is load on its GPUs until it ends.
busy() { [ "$(nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader | grep -c '^90')" = "$1" ]; }
job=$(sbatch --parsable --gres=gpu:3 --output=/dev/null --wrap='srun sleep 600')
await busy 3
scancel "$job"
await busy 0
await says '^idle' state

nvml-mock-ctl fault add --gpu 2 hang
await says '^drained GPU health: GPU 2 hung' state
nvml-mock-ctl reset
await says '^idle' state
nvml-mock-ctl fault add --gpu 1 missing-gpu
await says '^drained GPU health: 3 of 4 GPUs found' state

# An administrator's own drain outlasts the fault.
scontrol update NodeName=gpu-1 State=DRAIN Reason=maintenance
nvml-mock-ctl reset
says healthy decaf-slurm-check
says '^drained maintenance' state
systemctl stop slurmd slurmctld
