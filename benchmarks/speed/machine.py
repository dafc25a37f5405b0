"""The hardware, software and resource use of the benchmark machine."""

import platform
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import psutil

from sigray.runtime.cluster import get_cpu_count

LIBRARY_NAMES = ("onnxruntime", "torch", "ray")


def describe_machine() -> str:
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0]
    libraries = ", ".join(f"{name} {version(name).partition('+')[0]}" for name in LIBRARY_NAMES)
    return (
        f"{get_cpu_count()} cores ({processor}), {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}, {libraries}"
    )


def measure_cpu_utilization() -> float:
    """Return the fraction of CPU time that other programs use while this one sleeps for 0.5 s."""
    return float(psutil.cpu_percent(0.5) / 100)


def measure_memory_mib(root_process: psutil.Process) -> int:
    """Return the memory of a process tree. Shared pages count once where PSS is available."""
    total_bytes = 0
    with suppress(psutil.Error):
        for process in [root_process, *root_process.children(recursive=True)]:
            with suppress(psutil.Error):
                usage = process.memory_full_info()
                total_bytes += getattr(usage, "pss", usage.rss)
    return total_bytes >> 20
