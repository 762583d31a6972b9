#!/usr/bin/env bash
# Runs a study on a Ray cluster of its own, made of the nodes that Slurm gives this job.
# After `make install`, from the repository's root, which every node must see:
#
#   sbatch cluster/slurm.sbatch                                    the smoke sweep
#   sbatch -N 4 --gres=gpu:1 cluster/slurm.sbatch --preset paper   the sweep, with other flags
#   sbatch cluster/slurm.sbatch studies/mine.py --seeds 5          any other arguments to python
#
# Options before the file's name are Slurm's, and override these. See docs/clusters.md.
#SBATCH --job-name=mce
#SBATCH --nodes=1-2
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=4G
#SBATCH --time=4:00:00
#SBATCH --signal=B:TERM@60
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if [[ $# == 0 || $1 == --* ]]; then
  set -- studies/sweep_w.py --preset smoke "$@"
fi
export PATH=$PWD/.venv/bin:$PATH PYTHONUNBUFFERED=1
if [[ -z ${SLURM_JOB_ID:-} ]] || ! command -v mce > /dev/null; then
  echo "Run \`make install\`, and then \`sbatch cluster/slurm.sbatch\`, in the repository's root." >&2
  exit 2
fi
# Otherwise torch compiles some GPU kernels as it runs, and fails on a node with no compiler.
export TORCH_DISABLE_NATIVE_JIT=${TORCH_DISABLE_NATIVE_JIT:-1}
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
# Slurm limits the memory. Ray would end this job's runs when other jobs fill the node's.
export RAY_memory_monitor_refresh_ms=0
# Where jobs share cores, Ray's own niceness of 15 would starve the runs.
export RAY_worker_niceness=0
# Other users can reach Ray's ports, so each job has a token of its own.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
ulimit -Sn hard

# Keeps Ray on a node until USR1 or TERM. Ray would take the whole machine and fixed ports, so it
# is told this job's share, and port 0 lets the system choose.
ray_node() {
  local head_node=$1 client_port=$2 address=${RAY_ADDRESS%:*} port=${RAY_ADDRESS##*:}
  local cpus=$SLURM_CPUS_ON_NODE gpus=${SLURM_GPUS_ON_NODE:-0}
  local by_share=$((cpus * ${SLURM_MEM_PER_CPU:-0} + gpus * ${SLURM_MEM_PER_GPU:-0}))
  local megabytes=${SLURM_MEM_PER_NODE:-$by_share}
  if ((megabytes)); then
    export RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES=$((megabytes * 2 ** 20 * 3 / 10))
  fi
  ulimit -Sn hard
  trap 'exec 2> /dev/null; exit 0' USR1 TERM

  local role=(--address="$RAY_ADDRESS")
  if [[ $SLURMD_NODENAME == "$head_node" ]]; then
    role=(--head --node-ip-address="$address" --port="$port")
    role+=(--include-dashboard=false --ray-client-server-port="$client_port")
  else
    until (: > "/dev/tcp/$address/$port") 2> /dev/null; do sleep 1; done
  fi
  folder=$(mktemp -d /tmp/mce-XXXXXX) || exit  # $TMPDIR may be too long for a socket's path
  setsid ray start --block "${role[@]}" --num-cpus="$cpus" --num-gpus="$gpus" --temp-dir="$folder" \
    --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 &> "$folder/start.log" &
  ray=$!
  # `ray stop` would end this user's other jobs too.
  trap 'trap "" USR1 TERM; kill -KILL -- "-$ray" 2> /dev/null; wait; rm -rf "$folder"' EXIT
  wait "$ray"
  echo "Ray stopped on $SLURMD_NODENAME. Its last words:" >&2
  tail -n 30 "$folder/start.log" >&2
  exit 1
}

WAIT_FOR_NODES='
import os, socket, sys, time
import ray

address, port = os.environ["RAY_ADDRESS"].rsplit(":", 1)
deadline = time.monotonic() + 600

def pause():
    if time.monotonic() > deadline:
        sys.exit(f"Not all nodes joined Ray in ten minutes. Can they reach {address}, on any port?")
    time.sleep(1)

while True:
    try:
        socket.create_connection((address, port)).close()
        ray.init(logging_level="error")
        break
    except OSError:
        pause()
while len(ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    pause()
for node in ray.nodes():
    name = node["NodeManagerHostname"]
    cpus, gpus = (node["Resources"].get(kind, 0) for kind in ("CPU", "GPU"))
    print(f"Node    {name}: {cpus:g} CPU(s), {gpus:g} GPU(s)")
'

on_every_node=(srun --ntasks="$SLURM_JOB_NUM_NODES" --nodes="$SLURM_JOB_NUM_NODES")
on_every_node+=(--ntasks-per-node=1 --whole --cpu-bind=none --export=ALL --kill-on-bad-exit=1 --quiet)

# This node's name may resolve to loopback here, so the nodes say which address they know it by.
addresses=$("${on_every_node[@]}" printenv SLURM_LAUNCH_NODE_IPADDR)
address=$(grep -v -m 1 '^127\.' <<< "$addresses" || echo 127.0.0.1)
read -r port client_port < <(python -c '
import socket
servers = [socket.create_server(("", 0)) for _ in range(2)]
print(*(server.getsockname()[1] for server in servers))')
export RAY_ADDRESS=$address:$port

"${on_every_node[@]}" bash -c "$(declare -f ray_node); ray_node $SLURMD_NODENAME $client_port" &
nodes=$!
trap 'kill -USR1 "$nodes" 2> /dev/null && wait "$nodes" || true' EXIT
stop_with=
trap 'stop_with=143' TERM

# Runs a command, and passes on its status. It is asked to stop at TERM, or if Ray stops first.
supervise() {
  "$@" &
  local child=$!
  while [[ -z $stop_with ]] && kill -0 "$child" 2> /dev/null; do
    kill -0 "$nodes" 2> /dev/null || stop_with=${stop_with:-1}
    sleep 1 || true
  done
  if [[ $stop_with ]]; then
    trap '' TERM
    kill -TERM "$child" 2> /dev/null || true
    wait "$child" || true
    exit "$stop_with"
  fi
  wait "$child"
}

supervise python -c "$WAIT_FOR_NODES"
supervise python "$@"
