"""Time `sigray batch` on all cores against `Verifier.check` in one process and in a pool."""

import json
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import cv2
import psutil

from benchmarks.speed import inputs, machine
from benchmarks.speed.timing import SIGRAY_COMMAND, time_call
from benchmarks.speed.workload import Metrics, Workload
from sigray import Verifier
from sigray.runtime.cluster import get_cpu_count

LARGE_BATCH_PAGE_COUNT, SMALL_BATCH_PAGE_COUNT = 5000, 500
SERIAL_PAGE_COUNT, POOL_PAGE_COUNT = 210, 420
PAGES_PER_SIGNER = 100
MEMORY_SAMPLE_INTERVAL_SECONDS = 5


def measure_section(workload: Workload) -> Metrics:
    cpu_count = get_cpu_count()
    large_directory, small_directory = workload.directory / "large", workload.directory / "small"
    page_count = workload.scale_count(LARGE_BATCH_PAGE_COUNT, 2 * cpu_count)
    signers = workload.enroll_signers(page_count // PAGES_PER_SIGNER or 1)
    directories = [large_directory / signers[index % len(signers)] for index in range(page_count)]
    with multiprocessing.get_context("spawn").Pool(cpu_count, cv2.setNumThreads, [1]) as pool:
        paths = pool.starmap(partial(_write_page, workload.seed), enumerate(directories))
        pool.map(_check_page, paths[-2 * cpu_count :], 1)  # Warm up the workers.
        pool_paths = paths[: workload.scale_count(POOL_PAGE_COUNT, cpu_count)]
        pool_rate = len(pool_paths) / time_call(pool.map, _check_page, pool_paths, 1)
    _check_page(paths[-1])
    serial_paths = paths[: workload.scale_count(SERIAL_PAGE_COUNT)]
    serial_rate = len(serial_paths) / time_call(lambda: list(map(_check_page, serial_paths)))
    for path in paths[: workload.scale_count(SMALL_BATCH_PAGE_COUNT, cpu_count)]:
        link_path = small_directory / path.relative_to(large_directory)
        link_path.parent.mkdir(parents=True, exist_ok=True)
        link_path.hardlink_to(path)
    return {
        "cores": cpu_count,
        "signers": len(signers),
        "alone": {"pages": len(serial_paths), "rate": serial_rate},
        "pooled": {"pages": len(pool_paths), "rate": pool_rate},
        "small": _measure_batch(small_directory),
        "large": _measure_batch(large_directory),
    }


def _write_page(seed: int, index: int, signer_directory: Path) -> Path:
    signature = inputs.render_questioned_signature(int(signer_directory.name), index)
    page = inputs.render_signed_page(signature, seed, index)
    return inputs.save_pages(signer_directory / str(index), inputs.JPEG, [page])


@cache
def _get_check_function() -> Callable[[Path], object]:
    """Load the model and every profile once per process."""
    verifier = Verifier()
    signers = verifier.store.list_signers()
    profiles = {signer.name: verifier.profile(signer.name) for signer in signers}
    verifier.store.close()
    return lambda path: verifier.check(path, [[profiles[path.parent.name]]])


def _check_page(path: Path) -> None:
    _get_check_function()(path)


def _measure_batch(directory: Path) -> Metrics:
    command = [*SIGRAY_COMMAND, "batch", str(directory), "--signer-from-folder", "--json"]
    options = ["--out", f"{directory}-out", "--workers", str(get_cpu_count())]
    start_time, peak_mib = time.perf_counter(), 0
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE) as process:
        root_process, stdout = psutil.Process(process.pid), None
        while stdout is None:
            peak_mib = max(peak_mib, machine.measure_memory_mib(root_process))
            with suppress(subprocess.TimeoutExpired):
                stdout, _ = process.communicate(timeout=MEMORY_SAMPLE_INTERVAL_SECONDS)
    seconds, page_count = time.perf_counter() - start_time, len(list(directory.glob("*/*")))
    verdict_counts = {} if process.returncode else json.loads(stdout)["verdicts"]
    if sum(verdict_counts.values()) != page_count or verdict_counts["error"]:
        sys.exit(f"The batch did not verify all {page_count} pages: {verdict_counts}")
    return {
        "pages": page_count,
        "seconds": seconds,
        "rate": page_count / seconds,
        "memory": peak_mib,
        "verdicts": {verdict: count for verdict, count in verdict_counts.items() if count},
    }
