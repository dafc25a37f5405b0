import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from sigray.errors import ClusterError
from sigray.runtime import cluster
from sigray.runtime.cluster import get_cpu_count, has_cluster, open_ray_session
from sigray.runtime.environment import disable_telemetry
from tests.isolation import run_isolated


@pytest.fixture
def stubbed_ray(monkeypatch):
    """The `ray` module, patched to report that it is not running and to fail on `init`."""
    disable_telemetry()
    import ray

    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", lambda **_: pytest.fail("Ray was started"))
    monkeypatch.setattr(ray, "shutdown", lambda **_: None)
    return ray


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "1600000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
    ],
)
def test_cpu_count_respects_affinity_and_quota(monkeypatch, tmp_path, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cluster, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    assert get_cpu_count() == expected


def test_cluster_queries_do_not_import_ray():
    code = (
        "import sys; from sigray.runtime.cluster import get_cpu_count, has_cluster\n"
        "get_cpu_count(); has_cluster(); assert 'ray' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("address", "expected"), [("", False), ("local", False), ("auto", True)])
def test_has_cluster_reads_ray_address(stubbed_ray, monkeypatch, address, expected):
    monkeypatch.setenv("RAY_ADDRESS", address)
    assert has_cluster() is expected


@pytest.mark.parametrize("address", ["http://127.0.0.1:8265", "ray://127.0.0.1:10001", "head"])
def test_unsupported_address_error_explains_the_format(stubbed_ray, monkeypatch, address):
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(ClusterError, match=r"(?s)host:port.*ray job submit"), open_ray_session():
        pass


def test_unreachable_cluster_raises_cluster_error(stubbed_ray, monkeypatch):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{unlistening_socket.getsockname()[1]}")
        with pytest.raises(ClusterError, match="Cannot join"), open_ray_session():
            pass


def test_local_ray_does_not_start_on_a_lan_address(stubbed_ray, monkeypatch):
    monkeypatch.setattr(stubbed_ray.util, "get_node_ip_address", lambda: "192.168.77.2")
    with pytest.raises(ClusterError, match="would listen"), open_ray_session():
        pass


def test_local_ray_is_private_silent_and_cleaned_up(tmp_path):
    job = Path(__file__).with_name("local_ray_job.py")
    result = run_isolated([sys.executable, job], env={"HOME": str(tmp_path)})
    assert (result.returncode, result.stderr) == (0, "")
    assert (result.contacted_addresses, result.listening_addresses) == ([], [])
    assert json.loads(result.stdout) == {
        "has_cluster": True,
        "task_outputs": [10, 11, 12, 13],
        "actor_call_counts": [1, 2, 3, 4],
        "homes": [str(tmp_path)],
        "errors": [
            "UsageError: invalid item 0",
            "ClusterError: A Ray task failed: ZeroDivisionError: division by zero",
            "ClusterError: A Ray task failed: invalid item None",
        ],
        "token_auth": True,
        "unused_processes": [],
        "remaining_processes": [],
        "directory_exists": False,
        "directory_mode": 0o700,
        "changed_variables": [],
    }
    assert list(tmp_path.iterdir()) == []
