"""Time every interface on new synthetic inputs, and write docs/performance.md.

python -m benchmarks.speed [SECTION...]

Each section's metrics are saved when it ends. The page is written if every section has saved ones.
"""

import argparse
import json
import secrets
import tempfile
import time
from importlib import import_module
from pathlib import Path

import cv2

from benchmarks.speed import machine
from benchmarks.speed.page import render_page
from benchmarks.speed.sections import SECTION_NAMES
from benchmarks.speed.targets import iter_targets
from benchmarks.speed.workload import Metrics, Workload
from sigray.runtime.overrides import override_environment


def run_section(section_name: str, seed: int, scale: float) -> Metrics:
    """Return a section's metrics, with a description of the run under the key "run"."""
    cpu_utilization, start_time = machine.measure_cpu_utilization(), time.perf_counter()
    cv2.setNumThreads(1)
    with (
        tempfile.TemporaryDirectory() as directory,
        # Keep the section and its subprocesses away from the user's store and cluster.
        override_environment({"SIGRAY_HOME": directory, "SIGRAY_STORE": None, "RAY_ADDRESS": None}),
    ):
        workload = Workload(Path(directory), seed, scale)
        section = import_module(f"benchmarks.speed.sections.{section_name}")
        metrics: Metrics = section.measure_section(workload)
        workload.verifier.store.close()
    return metrics | {
        "run": {
            "machine": machine.describe_machine(),
            "busy": cpu_utilization,
            "model": workload.verifier.model_id,
            "seed": seed,
            "scale": scale,
            "seconds": time.perf_counter() - start_time,
        }
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=SECTION_NAMES, help="default: all")
    parser.add_argument("--page-only", action="store_true", help="use only the saved metrics")
    parser.add_argument("--scale", type=float, default=1, help="multiplier on the input counts")
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(10**9), help="default: random"
    )
    parser.add_argument("--figures", type=Path, default=Path(__file__).parent / "figures")
    parser.add_argument("--page", type=Path, default=Path("docs/performance.md"))
    arguments = parser.parse_args(argv)
    arguments.figures.mkdir(parents=True, exist_ok=True)
    paths = {name: arguments.figures / f"{name}.json" for name in SECTION_NAMES}
    for name in () if arguments.page_only else arguments.sections or SECTION_NAMES:
        metrics = run_section(name, arguments.seed, arguments.scale)
        paths[name].write_text(json.dumps(metrics, indent=1) + "\n")
        print(f"{name} took {metrics['run']['seconds']:.0f} s", flush=True)
    sections = {
        name: json.loads(path.read_bytes()) for name, path in paths.items() if path.exists()
    }
    for target in iter_targets(sections):
        print(target)
    if missing_names := [name for name in SECTION_NAMES if name not in sections]:
        print(f"{arguments.page} was not written. Missing sections: {' '.join(missing_names)}")
    else:
        arguments.page.write_text(render_page(sections), encoding="utf-8")


if __name__ == "__main__":
    main()
