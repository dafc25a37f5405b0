# A Ray cluster on AWS that scales up to four nodes with four GPUs each, and down when idle.
# Replace YOUR-BUCKET, then run `ray up cluster.yaml` in this directory. See docs/cluster.md.
cluster_name: sigray
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-east-1
  # Terminate idle nodes: a stopped node would keep signature images on its disk.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py314-gpu
  container_name: sigray
  run_options:
    - --ulimit nofile=65536:65536
    # Shared storage for preprocessed data and checkpoints.
    - --env SIGRAY_STORAGE=s3://YOUR-BUCKET/sigray
    # Only a job's driver, which runs on the head node, connects to MLflow.
    - --env MLFLOW_TRACKING_URI=http://127.0.0.1:5000
    - --env MLFLOW_DISABLE_TELEMETRY=true
    - --env MLFLOW_MODEL_CATALOG_URI=
    - --env RAY_USAGE_STATS_ENABLED=0
    - --env RAY_USAGE_STATS_REPORT_URL=

head_node_type: head
available_node_types:
  head:
    max_workers: 0
    resources: {CPU: 16}
    node_config:
      InstanceType: m6i.4xlarge
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g5.12xlarge
      BlockDeviceMappings: *disk
      # `ray up` creates this profile for the head node. Workers need it to access the bucket.
      IamInstanceProfile: {Name: ray-autoscaler-v1}

file_mounts:
  ~/sigray: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

setup_commands:
  - pip install "$HOME/sigray[train,postgres]"

head_start_ray_commands:
  # The SQLite database is deleted with the head node. Use a PostgreSQL URL to keep the runs.
  - >-
    (nohup python -m mlflow server --host 127.0.0.1 --port 5000
    --backend-store-uri "sqlite:///$HOME/mlflow.db"
    --artifacts-destination "$SIGRAY_STORAGE/mlflow" >> ~/mlflow.log 2>&1 &)
  - ray stop
  # The dashboard accepts jobs, so it binds to loopback. `ray dashboard cluster.yaml` opens a tunnel.
  - >-
    RAY_worker_niceness=0
    ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - RAY_worker_niceness=0 ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
