# Your own hosts, over SSH. Replace each CHANGE_ME; see docs/clusters.md.
# Every host must mount the same folder for MCE_OUT_ROOT, below. Ray finds their GPUs itself.
cluster_name: mce
auth_mode: token
# Ray cannot know what a host offers until it has joined, so all of them are kept in. With a lower
# min_workers, it stops on idle hosts and starts on them again as queued runs need them.
min_workers: 2
max_workers: 2
upscaling_speed: 1.0
idle_timeout_minutes: 5

provider:
  type: local
  head_ip: CHANGE_ME_HEAD
  worker_ips: [CHANGE_ME_WORKER_1, CHANGE_ME_WORKER_2]
auth:
  ssh_user: CHANGE_ME
  # ssh_private_key: ~/.ssh/id_ed25519

# Run `ray up` from the repository's root: this copies the checkout to every node.
file_mounts:
  ~/mce-src: .
rsync_exclude: [.git, .venv, results]
rsync_filter: [.gitignore]

setup_commands:
  - bash ~/mce-src/cluster/setup.sh
head_setup_commands: []
worker_setup_commands: []

# The job server listens on the head's loopback only; `ray dashboard` tunnels to it over SSH.
# Jobs start in ~/mce-src, and a relative --out goes under MCE_OUT_ROOT.
# WANDB_API_KEY comes from the environment: yours, through cluster/submit.sh, or the head's.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; cd ~/mce-src;
    export MCE_OUT_ROOT=/CHANGE_ME/shared/mce WANDB_API_KEY="${WANDB_API_KEY:-}";
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
