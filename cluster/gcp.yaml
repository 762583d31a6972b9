# A CPU head and up to four spot GPU workers on GCP. Replace each CHANGE_ME; see docs/clusters.md.
cluster_name: mce
auth_mode: token
max_workers: 4
upscaling_speed: 1.0
idle_timeout_minutes: 5

provider:
  type: gcp
  project_id: CHANGE_ME
  region: us-central1
  availability_zone: us-central1-a
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs the search, and no training
    node_config:
      machineType: n2-standard-8
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 500  # room to unpack ImageNet here, before you copy it to the bucket
            # An Ubuntu 24.04 family with NVIDIA driver 580 or later.
            sourceImage: &image projects/deeplearning-platform-release/global/images/family/CHANGE_ME
  gpu-worker:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      machineType: g2-standard-8  # one L4
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 250  # the image, the install, and the cache of what is read from the bucket
            sourceImage: *image
      scheduling:
        provisioningModel: SPOT
        instanceTerminationAction: DELETE
        onHostMaintenance: TERMINATE
      # Ray creates this account for the head. It gives the workers access to the bucket.
      serviceAccounts:
        - email: ray-autoscaler-sa-v1@CHANGE_ME.iam.gserviceaccount.com
          scopes: [https://www.googleapis.com/auth/devstorage.read_write]

# Run `ray up` from the repository's root: this copies the checkout to every node.
file_mounts:
  ~/mce-src: .
rsync_exclude: [.git, .venv, results]
rsync_filter: [.gitignore]

setup_commands:
  - bash ~/mce-src/cluster/setup.sh google-api-python-client cryptography
head_setup_commands: []
worker_setup_commands: []

# The job server listens on the head's loopback only; `ray dashboard` tunnels to it over SSH.
# Jobs start in ~/mce-src, and a relative --out goes under MCE_OUT_ROOT.
# A job that is stopped has 30 s to end cleanly.
# WANDB_API_KEY comes from the environment: yours, through cluster/submit.sh, or the head's.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -Sn hard; cd ~/mce-src; export RAY_JOB_STOP_WAIT_TIME_S=30;
    export MCE_OUT_ROOT=gs://CHANGE_ME/mce WANDB_API_KEY="${WANDB_API_KEY:-}";
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -Sn hard; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
