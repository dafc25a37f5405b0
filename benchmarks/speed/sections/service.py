"""Measure the latency, throughput and overload behavior of `sigray serve` on loopback."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import httpx2
import psutil

from benchmarks.speed import machine
from benchmarks.speed.timing import SIGRAY_COMMAND, time_call, time_interleaved
from benchmarks.speed.workload import Case, Metrics, Workload
from sigray.runtime.cluster import get_cpu_count

OVERLOAD_FACTOR = 5
LOAD_DURATION_SECONDS = 5
TIMEOUT_SECONDS = 300


def measure_section(workload: Workload) -> Metrics:
    crops, pages = workload.create_crops(15), workload.create_pages(8)
    duration_seconds = workload.scale_count(LOAD_DURATION_SECONDS, 1)
    with _run_service(workload.directory) as (client, service_process):

        def post_files(route: str, **paths_by_field: Sequence[Path]) -> httpx2.Response:
            files = [
                (field, (path.name, path.read_bytes()))
                for field, paths in paths_by_field.items()
                for path in paths
            ]
            return client.post(f"/v1/{route}", files=files)

        def post_verify(case: Case) -> httpx2.Response:
            return post_files(f"signers/{case.signer}/verify", document=[case.path])

        request_functions: dict[str, Callable[[Case], httpx2.Response]] = {
            "verify": post_verify,
            "detect": lambda case: post_files("detect", document=[case.path]),
            "compare": lambda case: post_files(
                "compare", questioned=[case.path], references=case.reference_paths
            ),
            "enroll": lambda case: post_files(
                f"signers/{case.path.name}/references", references=[case.path]
            ),
        }
        timed_functions = {
            name: _add_status_check(request) for name, request in request_functions.items()
        }
        timed_functions["in-process"] = workload.verify_case

        def run_batch() -> None:
            response = post_files("batches", documents=[case.path for case in pages])
            batch_url = f"/v1/batches/{response.raise_for_status().json()['id']}"
            while client.get(batch_url).json()["state"] in ("queued", "running"):
                time.sleep(0.1)
            client.get(f"{batch_url}/results").raise_for_status()

        page_cycle = cycle(pages)

        def apply_load(load_seconds: float) -> float:
            return _measure_throughput(
                lambda: timed_functions["verify"](next(page_cycle)), load_seconds
            )

        metrics: Metrics = {
            "crop": time_interleaved(timed_functions, crops),
            "page": time_interleaved(timed_functions, pages),
            "batch": {"pages": len(pages), "seconds": time_call(run_batch)},
            "replicas": get_cpu_count(),
            "scale_up": time_call(_wait_for_scale_up, lambda: apply_load(1), service_process),
            "rate": apply_load(duration_seconds),
        }
        metrics["overload"] = _measure_overload(
            lambda: post_verify(next(page_cycle)),
            OVERLOAD_FACTOR * metrics["rate"],
            duration_seconds,
            service_process,
        )
    return metrics


def _add_status_check(request: Callable[[Case], httpx2.Response]) -> Callable[[Case], object]:
    return lambda case: request(case).raise_for_status()


@contextmanager
def _run_service(directory: Path) -> Iterator[tuple[httpx2.Client, psutil.Process]]:
    """Start `sigray serve` on a free port, and yield an authenticated client and the process."""
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        port = server_socket.getsockname()[1]
    api_key = secrets.token_hex(16)
    command = [*SIGRAY_COMMAND, "serve", "--port", str(port), "--replicas", str(get_cpu_count())]
    command += ["--folder", str(directory / "service")]
    environment = os.environ | {"SIGRAY_API_KEY": api_key}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            if not (process.stdout and process.stdout.readline()):
                sys.exit("The service did not start.")
            with httpx2.Client(
                base_url=f"http://127.0.0.1:{port}",
                headers={"Authorization": f"Bearer {api_key}"},
                timeout=TIMEOUT_SECONDS,
                trust_env=False,
            ) as client:
                yield client, psutil.Process(process.pid)
        finally:
            process.terminate()
            process.communicate()


def _measure_throughput(send_request: Callable[[], object], duration_seconds: float) -> float:
    """Return the requests per second of three concurrent clients per core."""

    def run_client(_: int) -> float:
        latencies: list[float] = []
        while sum(latencies) < duration_seconds:
            latencies.append(time_call(send_request))
        return len(latencies) / sum(latencies)

    client_count = 3 * get_cpu_count()
    with ThreadPoolExecutor(client_count) as executor:
        return sum(executor.map(run_client, range(client_count)))


def _wait_for_scale_up(apply_load: Callable[[], object], service_process: psutil.Process) -> None:
    """Apply load until every replica has started its decoder subprocess."""

    def count_decoders() -> int:
        children = service_process.children(recursive=True)
        commands = (child.as_dict(["cmdline"])["cmdline"] or [] for child in children)
        return sum("sigray.io.decoder" in " ".join(command) for command in commands)

    start_time = time.perf_counter()
    while count_decoders() < get_cpu_count():
        if time.perf_counter() - start_time > TIMEOUT_SECONDS:
            sys.exit(f"The service did not scale up within {TIMEOUT_SECONDS} s.")
        apply_load()
    apply_load()  # Warm up the newest replica, which has not loaded its ONNX networks yet.


def _measure_overload(
    send_request: Callable[[], httpx2.Response],
    requests_per_second: float,
    duration_seconds: float,
    service_process: psutil.Process,
) -> Metrics:
    """Send requests at a fixed rate without waiting for responses, and sample memory four times."""
    futures: list[Future[httpx2.Response]] = []
    memory_samples, start_time = [], time.perf_counter()
    with ThreadPoolExecutor(100) as executor:
        for quarter in range(1, 5):
            while len(futures) < requests_per_second * duration_seconds * quarter / 4:
                send_time = start_time + len(futures) / requests_per_second
                time.sleep(max(send_time - time.perf_counter(), 0))
                futures.append(executor.submit(send_request))
            memory_samples.append(machine.measure_memory_mib(service_process))
    status_counts = Counter(str(future.result().status_code) for future in futures)
    return {"times": OVERLOAD_FACTOR, "statuses": status_counts, "memory": memory_samples}
