"""Run a batch with an injected fault, in a process of its own.

Usage: `python -m tests.batch.fault_injection FUNCTION INPUT_DIRECTORY OUTPUT_DIRECTORY`
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from sigray import Verifier
from sigray.batch import run_batch
from sigray.errors import ClusterError, StorageError
from sigray.runtime.environment import disable_telemetry


def pause_batch(input_directory, output_directory):
    """Print "paused" after three documents, and block until standard input closes."""

    def pause(completed, total):
        if completed == 3:
            print("paused", flush=True)
            sys.stdin.read()

    run_batch(
        input_directory, output_directory, Verifier(), signer_from_folder=True, progress=pause
    )


def kill_during_replacement(input_directory, output_directory):
    """Kill this process just before results.csv is moved to the output directory."""

    def kill_on_rename(event, arguments):
        if event == "os.rename" and Path(arguments[1]) == output_directory / "results.csv":
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill_on_rename)
    run_batch(input_directory, output_directory, Verifier(), signer_from_folder=True)


def fill_disk(input_directory, output_directory):
    """Fill a tmpfs after two documents, then after five, then not at all.

    Prints each run's error message or resumed count as JSON. Needs a private mount namespace.
    """
    (disk := output_directory.with_name("disk")).mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", disk], check=True)
    verifier, outcomes = Verifier(), []
    for fill_after in (2, 5, None):

        def write_filler(completed, total, fill_after=fill_after):
            if completed == fill_after:
                with suppress(OSError):
                    (disk / "filler").write_bytes(bytes(2**24))

        try:
            options = {"signer_from_folder": True, "progress": write_filler}
            outcomes.append(run_batch(input_directory, disk / "out", verifier, **options).resumed)
        except StorageError as error:
            assert not list(disk.glob("out/re*"))
            outcomes.append(str(error))
            (disk / "filler").unlink()
    shutil.copytree(disk / "out", output_directory)
    print(json.dumps(outcomes))


@contextmanager
def start_two_node_cluster():
    """Start two Ray worker nodes and a head with no CPUs. Use it only under `run_isolated`."""
    disable_telemetry()
    import ray
    from ray.cluster_utils import Cluster

    from sigray.runtime.ray_startup import start_local_ray

    with start_local_ray(0):
        cluster = Cluster(shutdown_at_exit=False)
        cluster.head_node = ray._private.worker._global_node
        options = {"resources": {"TPU": 0}, "node_ip_address": "127.0.0.1"}
        nodes = [cluster.add_node(wait=False, **options) for _ in range(2)]
        try:
            yield
        finally:
            for node in nodes:
                node.kill_all_processes(check_alive=False, allow_graceful=False)


def open_process_local_path(directory, descriptor):
    """Return a path to `directory` that resolves only in this process, like a node-local disk."""
    os.dup2(os.open(directory, os.O_RDONLY), descriptor, inheritable=False)
    return f"/proc/self/fd/{descriptor}"


def kill_actor_and_node(input_directory, output_directory):
    """Kill an actor during one S3 download, and its node during a later one.

    Then run a batch on a directory that only the driver can access. Prints the outcome as JSON.
    """
    import psutil
    from moto.s3.models import S3Backend

    from sigray.io.storage import copy_directory, parse_storage_path
    from sigray.model import SHIPPED_MODEL_DIRECTORY
    from sigray.runtime.cluster import open_ray_session
    from tests.object_store import run_object_store
    from tests.processes import find_descendants

    triggered_keys, get_object = [], S3Backend.get_object

    def kill_and_get_object(self, bucket_name, key, *arguments, **options):
        if key in ("scans/one/1.png", "scans/two/3.png") and key not in triggered_keys:
            (actor,) = find_descendants("MapWorker")
            raylet = next(parent for parent in actor.parents() if parent.name() == "raylet")
            for process in (
                [raylet, *raylet.children(recursive=True)] if triggered_keys else [actor]
            ):
                with suppress(psutil.Error):
                    process.kill()
            triggered_keys.append(key)
        return get_object(self, bucket_name, key, *arguments, **options)

    verifier, message = Verifier(open_process_local_path(SHIPPED_MODEL_DIRECTORY, 900)), None
    with run_object_store("bank") as uri, start_two_node_cluster(), open_ray_session():
        bucket = parse_storage_path(uri)
        copy_directory(input_directory, bucket / "scans")
        S3Backend.get_object = kill_and_get_object
        summary = run_batch(bucket / "scans", bucket / "out", verifier, None, True, workers=1)
        (bucket / "out").download_to(output_directory)
        try:
            driver_only_input = open_process_local_path(input_directory, 901)
            run_batch(driver_only_input, output_directory.with_name("unused"), verifier, workers=1)
        except ClusterError as error:
            message = str(error)
    print(
        json.dumps({"kill_count": len(triggered_keys), "on_ray": summary.on_ray, "error": message})
    )


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
