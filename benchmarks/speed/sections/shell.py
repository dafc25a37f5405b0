"""Time each CLI command in a new process, with its files in the operating system's cache."""

import shutil
from collections.abc import Callable

from benchmarks.speed.timing import run_sigray, time_call, time_interleaved
from benchmarks.speed.workload import LONG_DOCUMENT_PAGE_COUNT, Case, Metrics, Workload

COMMANDS: dict[str, Callable[[Case], object]] = {
    "compare": lambda case: run_sigray("compare", case.path, *case.reference_paths),
    "enroll": lambda case: run_sigray("enroll", case.path.name, case.path),
    "verify": lambda case: run_sigray("verify", case.signer, case.path),
    "detect": lambda case: run_sigray("detect", case.path),
}
SAMPLES_PER_CLASS = 6
"""The number of genuine signatures, and of forgeries, for each evaluated writer."""


def measure_section(workload: Workload) -> Metrics:
    help_runs = range(workload.scale_count(8))
    return {
        **time_interleaved({"help": lambda _: run_sigray("--help")}, help_runs),
        "crop": time_interleaved(COMMANDS, workload.create_crops(7)),
        "document": time_interleaved(COMMANDS, workload.create_long_documents(3)),
        "document_pages": workload.scale_count(LONG_DOCUMENT_PAGE_COUNT),
        "batch": _time_batch(workload),
        "evaluate": [_time_evaluate(workload, workload.scale_count(count, 3)) for count in (4, 16)],
    }


def _time_batch(workload: Workload) -> Metrics:
    """Time a batch that is too small to start Ray. The section `batch` times larger ones."""
    input_directory, cases = workload.directory / "scans", workload.create_pages(20)
    for case in cases:
        (input_directory / case.signer).mkdir(parents=True, exist_ok=True)
        shutil.copy(case.path, input_directory / case.signer)
    options = "--signer-from-folder", "--out", workload.directory / "out"
    seconds = time_call(run_sigray, "batch", input_directory, *options)
    return {"pages": len(cases), "seconds": seconds}


def _time_evaluate(workload: Workload, writer_count: int) -> Metrics:
    corpus_directory = workload.create_corpus(writer_count, SAMPLES_PER_CLASS)
    seconds = time_call(run_sigray, "evaluate", corpus_directory, "--no-track")
    return {"signatures": 2 * SAMPLES_PER_CLASS * writer_count, "seconds": seconds}
