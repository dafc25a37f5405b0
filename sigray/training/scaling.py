"""The number of training workers that fit on a cluster, and the resources of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import distributed

from sigray.errors import ClusterError
from sigray.runtime.cluster import get_cluster_address

type NodeResources = Mapping[str, float]
"""The Ray resources of a node, such as `{"CPU": 48, "GPU": 4}`."""


@dataclass(frozen=True)
class WorkerAllocation:
    """`worker_count` workers, each with `thread_count` CPU threads and optionally one GPU."""

    worker_count: int
    thread_count: int
    use_gpu: bool

    def __str__(self) -> str:
        cpus = f"{self.thread_count} CPU{'s' * (self.thread_count > 1)}"
        workers = f"{self.worker_count} Ray Train worker{'s' * (self.worker_count > 1)}"
        return f"{workers} with {'a GPU' if self.use_gpu else cpus}"

    @property
    def resources(self) -> dict[str, float]:
        """A worker reserves fewer than `thread_count` CPUs, so that data tasks can be scheduled."""
        cpu_count = self.thread_count - 1 or 0.5
        return {"CPU": cpu_count, "GPU": 1} if self.use_gpu else {"CPU": cpu_count}


def allocate_workers(
    nodes: Sequence[NodeResources], worker_count: int | None = None
) -> WorkerAllocation:
    """Divide the resources of `nodes` among workers.

    Args:
        nodes: The resources of each node of the cluster.
        worker_count: By default one worker per GPU or, if there are no GPUs, one per node.

    Raises:
        ClusterError: The workers do not fit. Ray would wait for them indefinitely.
    """
    cpu_counts = [int(node.get("CPU", 0)) for node in nodes]
    gpu_counts = [int(min(node.get("GPU", 0), node.get("CPU", 0))) for node in nodes]
    capacity, unit = (sum(gpu_counts), "GPU") if any(gpu_counts) else (sum(cpu_counts), "CPU")
    if (worker_count or 1) > capacity:
        raise ClusterError(
            f"The cluster can run at most {capacity} workers (one per {unit}), but training needs "
            f"{worker_count or 1}. Request fewer workers, or add nodes."
        )
    if any(gpu_counts):
        counts = zip(cpu_counts, gpu_counts, strict=True)
        thread_count = min(cpus // gpus for cpus, gpus in counts if gpus)
        return WorkerAllocation(worker_count or capacity, thread_count, use_gpu=True)
    worker_count, thread_count = worker_count or sum(map(bool, cpu_counts)), max(cpu_counts)
    while sum(cpus // thread_count for cpus in cpu_counts) < worker_count:
        thread_count -= 1
    return WorkerAllocation(worker_count, thread_count, use_gpu=False)


def get_cluster_nodes() -> list[NodeResources]:
    """Return the live nodes or, on a head node created by `ray up`, the nodes it can scale to."""
    import ray

    live_nodes: list[NodeResources] = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    is_local = len(live_nodes) == 1 and not get_cluster_address()
    if is_local and not (torch.cuda.is_available() and distributed.is_nccl_available()):
        # Ray also counts GPUs that this build of torch cannot use, such as Apple's and Intel's.
        return [{"CPU": live_nodes[0].get("CPU", 0)}]
    # The autoscaler has no API for its limits, but `ray up` copies the cluster file to the head.
    path = Path.home() / "ray_bootstrap_config.yaml"
    config = yaml.safe_load(path.read_bytes()) if get_cluster_address() and path.exists() else None
    return list_launchable_nodes(config) if config else live_nodes


def list_launchable_nodes(config: Mapping[str, Any]) -> list[NodeResources]:
    """Return the head and as many workers as a cluster file allows, preferring those with GPUs."""
    types = config["available_node_types"]
    workers = [spec["resources"] for spec in types.values() for _ in range(spec["max_workers"])]
    workers.sort(key=lambda node: -node.get("GPU", 0))
    return [types[config["head_node_type"]]["resources"], *workers[: config["max_workers"]]]
