"""Time the Python API on one core against the published pipelines."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from benchmarks.speed.baselines import build_signet_baseline, build_xception_baseline
from benchmarks.speed.inputs import GROUP_4_TIFF, PNG
from benchmarks.speed.timing import time_call, time_interleaved
from benchmarks.speed.workload import LONG_DOCUMENT_PAGE_COUNT, Case, Metrics, Workload
from sigray.model import FloatArray
from sigray.runtime.overrides import patch_attribute

type CallsByName[InputT] = dict[str, Callable[[InputT], object]]


def measure_section(workload: Workload) -> Metrics:
    verifier, crops = workload.verifier, workload.create_crops(57)
    baselines: CallsByName[Case] = {
        "xception": build_xception_baseline(workload.reference_paths),
        "signet": build_signet_baseline(workload.reference_paths),
    }
    verify_call: CallsByName[Case] = {"verify": workload.verify_case}
    other_calls: CallsByName[Case] = {
        "detect": lambda case: verifier.detect(case.path),
        "compare": lambda case: verifier.compare(case.path, case.reference_paths),
        "enroll": lambda case: verifier.enroll(case.path.name, case.path),
    }
    pages, documents = workload.create_pages(36), workload.create_long_documents(4)
    # The page target is relative to Xception on a crop. Interleave the two, because the machine's
    # speed varies over time.
    page_calls: CallsByName[int] = {
        "verify": lambda index: workload.verify_case(pages[index]),
        "xception": lambda index: baselines["xception"](crops[index]),
    }
    return {
        "crop": time_interleaved(verify_call | baselines, crops)
        | time_interleaved(other_calls, crops[:15]),
        "page": time_interleaved(page_calls, range(len(pages)))
        | time_interleaved(other_calls, pages[:8]),
        "document": time_interleaved(verify_call | other_calls, documents),
        "document_pages": workload.scale_count(LONG_DOCUMENT_PAGE_COUNT),
        "parts": {
            "A crop": _time_graphs(workload, crops[:14]),
            "A page": _time_graphs(workload, pages[:14]),
        },
        "page_as": {
            name: time_interleaved(verify_call, workload.create_pages(15, file_format))["verify"]
            for name, file_format in (("Group 4 TIFF", GROUP_4_TIFF), ("PNG", PNG))
        },
    }


def _time_graphs(workload: Workload, cases: Sequence[Case]) -> dict[str, float]:
    """Return the mean seconds that `verify` spends in each graph, and in the "rest" of its work."""
    model, graph_seconds = workload.verifier.model, defaultdict[str, float](float)
    run_graph = model.run_graph

    def run_timed_graph(graph_name: str, *inputs: FloatArray) -> FloatArray:
        start_time = time.perf_counter()
        output = run_graph(graph_name, *inputs)
        graph_seconds[graph_name] += time.perf_counter() - start_time
        return output

    with patch_attribute(model, "run_graph", run_timed_graph):
        total_seconds = sum(time_call(workload.verify_case, case) for case in cases)
    graph_seconds["rest"] = total_seconds - sum(graph_seconds.values())
    return {name: seconds / len(cases) for name, seconds in graph_seconds.items()}
