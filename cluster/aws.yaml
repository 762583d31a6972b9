# A CPU head and up to four spot GPU workers on AWS. Replace each CHANGE_ME; see docs/clusters.md.
cluster_name: mce
auth_mode: token
max_workers: 4
upscaling_speed: 1.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs the search, and no training
    node_config:
      InstanceType: m6i.2xlarge
      # An Ubuntu 24.04 image with NVIDIA driver 580 or later, such as a Deep Learning Base AMI.
      ImageId: &image ami-CHANGE_ME
      # Room to unpack ImageNet here, before you copy it to the bucket.
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 500, VolumeType: gp3}
      IamInstanceProfile: {Name: mce-head}  # from cluster/aws-roles.yaml
  gpu_worker:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *image
      # The image, the install, and the cache of what is read from the bucket.
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 250, VolumeType: gp3}
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: mce-worker}

# Run `ray up` from the repository's root: this copies the checkout to every node.
file_mounts:
  ~/mce-src: .
rsync_exclude: [.git, .venv, results]
rsync_filter: [.gitignore]

setup_commands:
  - bash ~/mce-src/cluster/setup.sh boto3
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
    export MCE_OUT_ROOT=s3://CHANGE_ME/mce WANDB_API_KEY="${WANDB_API_KEY:-}";
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -Sn hard; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
