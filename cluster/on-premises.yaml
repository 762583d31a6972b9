# Your own hosts, over SSH. Replace each CHANGE_ME; see docs/clusters.md.
# Every host must mount the same folder for MCE_OUT_ROOT, below. Ray finds their GPUs itself.
cluster_name: mce
auth_mode: token
# Ray cannot know what a host offers until it has joined, so every worker listed here is kept in.
provider:
  type: local
  # Addresses, not names: Debian and Ubuntu resolve a host's own name to 127.0.1.1.
  head_ip: CHANGE_ME_HEAD
  worker_ips: [CHANGE_ME_WORKER_1, CHANGE_ME_WORKER_2]
auth:
  ssh_user: CHANGE_ME_USER
  # The head gets a copy, to reach the workers. Make a key for this alone, with no passphrase.
  ssh_private_key: ~/.ssh/CHANGE_ME_KEY

# Run `ray up` from the repository's root: this copies the checkout to every node.
file_mounts:
  ~/mce-src: .
rsync_exclude: [.git, .venv, results]
rsync_filter: [.gitignore]

setup_commands:
  - bash ~/mce-src/cluster/setup.sh
head_setup_commands: []
worker_setup_commands: []

# The head runs the search, and no training. To lend it, delete `--num-cpus=0 --num-gpus=0`.
# Version 2 of Ray's autoscaler starts only one of these workers, so version 1 is used.
# `ray job stop` gives a study 30 seconds to end. At Ray's own niceness, 15, other work starves runs.
# The job server listens on the head's loopback only; `ray dashboard` tunnels to it over SSH.
# Jobs start in ~/mce-src, and a relative --out goes under MCE_OUT_ROOT.
# WANDB_API_KEY comes from the environment: yours, through cluster/submit.sh, or the head's.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -Sn hard; cd ~/mce-src;
    export MCE_OUT_ROOT=/CHANGE_ME_SHARED/mce WANDB_API_KEY="${WANDB_API_KEY:-}";
    export RAY_enable_autoscaler_v2=0 RAY_JOB_STOP_WAIT_TIME_S=30 RAY_worker_niceness=0;
    ray start --head --node-ip-address=CHANGE_ME_HEAD --port=6379 --num-cpus=0 --num-gpus=0
    --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
# `ray down` stops only the head. A worker then ends by itself, but its log monitor would not.
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -Sn hard; export RAY_worker_niceness=0;
    ray start --address=$RAY_HEAD_IP:6379 --include-log-monitor=false --disable-usage-stats
