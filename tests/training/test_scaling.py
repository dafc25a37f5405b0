from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from sigray.errors import ClusterError
from sigray.training.ray_trainer import build_scaling_config
from sigray.training.scaling import (
    WorkerAllocation,
    allocate_workers,
    get_cluster_nodes,
    list_launchable_nodes,
)

HEAD_NODE, GPU_NODE = {"CPU": 16}, {"CPU": 48, "GPU": 4}


@pytest.mark.parametrize(
    ("nodes", "worker_count", "expected"),
    [
        ([{"CPU": 8}], None, WorkerAllocation(1, 8, use_gpu=False)),
        ([{"CPU": 8}], 3, WorkerAllocation(3, 2, use_gpu=False)),
        ([{"CPU": 0}, {"CPU": 4}, {"CPU": 8}], None, WorkerAllocation(2, 4, use_gpu=False)),
        ([HEAD_NODE, GPU_NODE, GPU_NODE], None, WorkerAllocation(8, 12, use_gpu=True)),
        ([HEAD_NODE, GPU_NODE], 2, WorkerAllocation(2, 12, use_gpu=True)),
    ],
)
def test_allocation_fits_cluster(nodes, worker_count, expected):
    assert allocate_workers(nodes, worker_count) == expected
    assert build_scaling_config(expected).use_gpu is expected.use_gpu


@pytest.mark.parametrize(
    ("nodes", "worker_count", "capacity"),
    [([HEAD_NODE, GPU_NODE], 5, 4), ([{"CPU": 2}], 5, 2), ([{}], 5, 0), ([{}], None, 0)],
)
def test_worker_count_above_capacity_is_rejected(nodes, worker_count, capacity):
    with pytest.raises(ClusterError, match=f"at most {capacity} workers"):
        allocate_workers(nodes, worker_count)


def test_gpu_that_torch_cannot_use_is_not_counted(monkeypatch):
    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": GPU_NODE}])
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert allocate_workers(get_cluster_nodes()) == WorkerAllocation(1, 48, use_gpu=False)


def test_cluster_file_is_valid_and_allocates_every_gpu(pytestconfig):
    config = prepare_config(yaml.safe_load(Path(pytestconfig.rootpath, "cluster.yaml").read_text()))
    validate_config(config)
    assert allocate_workers(list_launchable_nodes(config)) == WorkerAllocation(16, 12, use_gpu=True)
    assert allocate_workers(list_launchable_nodes(config | {"max_workers": 1})).worker_count == 4
