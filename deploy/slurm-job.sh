#!/usr/bin/env bash
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#
# Starts a cache node on each node of the job, with no root, and runs a command against them:
#
#   sbatch slurm-job.sh s3://bucket/train srun --overlap python train.py
#
# The command finds the data at $HEADRACE_DATA. The nodes stop when it ends.
set -euo pipefail

origin=${1:?the first argument is the folder or URL to cache}
shift
cache=${HEADRACE_JOB_CACHE:-/tmp/headrace-$SLURM_JOB_ID} # on a local disk of each node
size=${HEADRACE_JOB_CACHE_SIZE:-100GiB}
port=${HEADRACE_JOB_PORT:-$((20000 + SLURM_JOB_ID % 10000))}

# In the environment, where other users cannot see it.
HEADRACE_TOKEN=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
peers=$(printf "%s:$port," "${hosts[@]}")
export HEADRACE_TOKEN HEADRACE_DATA=hr://${hosts[0]}:$port/data

# A node that fails takes neither the others nor the job with it. Each removes its own cache.
# shellcheck disable=SC2016 # it is expanded on each node
node='trap : TERM
  headrace serve "data=$1" --listen "${HEADRACE_JOB_LISTEN:-0.0.0.0}:$2" --cache "$3:$4" \
    --advertise "$SLURMD_NODENAME:$2" --peers "$5" &
  daemon=$!
  wait "$daemon"
  kill "$daemon" 2>/dev/null
  wait
  rm -rf "$3/headrace.cache"
  rmdir "$3"'
srun --overlap --nodes="${#hosts[@]}" --ntasks-per-node=1 --kill-on-bad-exit=0 --wait=0 \
  --job-name=headrace bash -c "$node" node "$origin" "$port" "$cache" "$size" "${peers%,}" &
nodes=$!
stop_nodes() {
  local step
  for step in $(squeue --steps --noheader --jobs="$SLURM_JOB_ID" --format='%i %j' | awk '$2 == "headrace" {print $1}'); do
    scancel --signal=TERM "$step"
  done
  wait "$nodes" || true
}
trap stop_nodes EXIT

for host in "${hosts[@]}"; do
  until headrace cache status "hr://$host:$port" >/dev/null 2>&1; do
    if ((SECONDS > 120)); then
      echo "the cache node on $host has not started" >&2
      exit 1
    fi
    sleep 1
  done
done
"$@"
