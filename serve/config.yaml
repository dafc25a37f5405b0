# Ray Serve config for a cluster with sigray installed on every node. See docs/service.md.
#   serve run serve/config.yaml       runs until Ctrl-C
#   serve deploy serve/config.yaml    runs in the background; repeat it after each change

proxy_location: EveryNode
http_options:
  host: 127.0.0.1  # For remote clients, use 0.0.0.0 with ssl_keyfile and ssl_certfile or a TLS proxy.
  port: 8000
logging_config:
  enable_access_log: false  # An access log would contain signer names.
controller_options:
  runtime_env:
    env_vars:
      # Makes the proxies enforce the size and time limits, and return errors as JSON.
      RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH: sigray.service.guards.proxy_middleware

applications:
  - name: sigray
    route_prefix: /
    import_path: sigray.service.deployment:build
    args:
      model: shipped  # Or a model directory, or models:/NAME/VERSION.
      # A multi-node cluster needs both store and folder. On each node, put the database password
      # in PGPASSWORD or ~/.pgpass.
      # store: postgresql://sigray@db/sigray
      # folder: /shared/sigray
    deployments:
      - name: Sigray
        autoscaling_config:
          min_replicas: 1
          max_replicas: 4  # At most the number of CPUs in the cluster.
          target_ongoing_requests: 1
          look_back_period_s: 15
          upscale_delay_s: 2
