"""Start two Ray nodes, submit a training job and a batch job, and print the result as JSON.

Run this only through `run_isolated`. The argument is a directory that contains the corpus `mine`,
the documents in `archive`, and `signers.db`.
"""

import json
import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil

from sigray.io.storage import copy_directory, parse_storage_path
from sigray.runtime.environment import disable_telemetry
from tests.object_store import run_object_store

JOBS_DIRECTORY = Path(__file__).parents[2] / "jobs"
RAY = str(Path(sys.executable).with_name("ray"))
NODE_OPTIONS = [
    *("--node-ip-address=127.0.0.1", "--num-cpus=1", '--resources={"TPU": 0}'),
    "--object-store-memory=200000000",
]
# RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 keeps Ray on loopback, but also makes `ray start` reject
# additional nodes. This script runs the Ray CLI with only the first effect.
LOOPBACK_RAY_SCRIPT = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda address=None: "127.0.0.1"
main()
"""


def run_command(*command):
    subprocess.run(command, check=True, stdout=sys.stderr)


def start_nodes(directory):
    disable_telemetry()
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        PYTHONUNBUFFERED="1",  # Otherwise a job's output arrives only when the job ends.
        RAY_TMPDIR=str(Path.home()),
        RAY_worker_niceness="0",  # As docs/cluster.md recommends.
        SIGRAY_HOME=str(directory / "home"),
    )
    (Path.home() / "ray_bootstrap_config.yaml").write_text("{}")
    subprocess.run([RAY, "get-auth-token", "--generate"], check=True, capture_output=True)
    run_command(RAY, "start", "--head", "--port=6379", "--dashboard-host=127.0.0.1", *NODE_OPTIONS)
    # Hide the head node's files from the second node, as on a real cluster.
    package_directory = Path.home() / "ray/session_latest/runtime_resources"
    package_directory.mkdir(exist_ok=True)
    mount_script = 'mount -t tmpfs none "$0" && mount -t tmpfs none "$1" && shift && exec "$@"'
    run_command(
        *("unshare", "--mount", "sh", "-c", mount_script, directory, package_directory),
        *(sys.executable, "-c", LOOPBACK_RAY_SCRIPT, "start", "--address=127.0.0.1:6379"),
        *("--dashboard-agent-listen-port=0", *NODE_OPTIONS),
    )


def submit_job(*arguments):
    """Submit a script in `jobs/`, and yield the lines of its output as they arrive."""
    command = [RAY, "job", "submit", "--address=http://127.0.0.1:8265"]
    command += ["--working-dir", JOBS_DIRECTORY, "--", sys.executable, *arguments]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    for line in process.stdout:
        print(line, end="", file=sys.stderr)
        yield line
    assert process.wait() == 0


def find_training_workers():
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if "ray::RayTrainWorker" in " ".join(process.info["cmdline"] or ())
    ]


def train_with_worker_failure(bucket_uri):
    """Run a training job, and kill one of its workers after the first checkpoint."""
    report = {"checkpoint_steps": []}
    for line in submit_job(
        *("train.py", "strokes", f"{bucket_uri}/mine", "--init=shipped", "--name=mine"),
        *("--steps=6", "--set=checkpoint_steps=2", f"--storage={bucket_uri}/work"),
        f"--out={bucket_uri}/model",
    ):
        if match := re.search(r"step (\d+) of 6", line):
            report["checkpoint_steps"].append(int(match[1]))
            if "node_count" not in report:
                workers = find_training_workers()
                report["node_count"] = len({worker.ppid() for worker in workers})
                workers[-1].kill()
    return report


def main(directory):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with run_object_store("shared") as bucket_uri:
        for name in ("mine", "archive"):
            copy_directory(directory / name, parse_storage_path(f"{bucket_uri}/{name}"))
        try:
            start_nodes(directory)
            report = train_with_worker_failure(bucket_uri)
            options = [f"--claims={bucket_uri}/archive/claims.csv", f"--out={bucket_uri}/results"]
            options += ["--model=models:/mine@candidate", f"--store={directory}/signers.db"]
            list(submit_job("verify_archive.py", f"{bucket_uri}/archive", *options))
        finally:
            subprocess.run([RAY, "stop", "--force"], check=True, capture_output=True)
        for name in ("model", "results"):
            parse_storage_path(f"{bucket_uri}/{name}").download_to(directory / name)
    print(json.dumps(report))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
