"""The speed targets, and whether the measured mean times meet them."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from benchmarks.speed.workload import Metrics


class Target(NamedTuple):
    description: str
    value: float
    comparison: Literal["at least", "at most"]
    bound: float

    @property
    def is_met(self) -> bool:
        if self.comparison == "at least":
            return self.value >= self.bound
        return self.value <= self.bound

    def __str__(self) -> str:
        status = "met" if self.is_met else "MISSED"
        return f"{status:6} {self.description}: {self.value:.3f} ({self.comparison} {self.bound:g})"


def iter_targets(sections: Mapping[str, Metrics]) -> Iterator[Target]:
    """Yield the targets of each section that is present in `sections`."""
    if calls := sections.get("calls"):
        ratio = _compute_time_ratio(calls["crop"], "xception", "verify")
        yield Target("Speedup over Xception on a crop", ratio, "at least", 4)
        ratio = _compute_time_ratio(calls["page"], "verify", "xception")
        yield Target("Time for a JPEG page / Xception's time for a crop", ratio, "at most", 1)
    if batch := sections.get("batch"):
        speedup = batch["large"]["rate"] / batch["alone"]["rate"]
        yield Target("Batch speedup over one core", speedup, "at least", 0.85 * batch["cores"])
        ratio = batch["large"]["rate"] / batch["pooled"]["rate"]
        yield Target("Batch throughput / a process pool's", ratio, "at least", 0.85)
    if documents := sections.get("documents"):
        for name, times in documents["twins"].items():
            ratio = _compute_time_ratio(times, "pdf", "tiff")
            yield Target(f"Time as PDF / time as TIFF ({name})", ratio, "at most", 1.5)
        for name, times in documents["large"].items():
            ratio = _compute_time_ratio(times, "verify", "decode")
            yield Target(f"Time to verify / time to decode ({name})", ratio, "at most", 2)
    if store := sections.get("store"):
        ratio = _compute_time_ratio(store, "many", "few")
        yield Target("Time with a large store / time with a small one", ratio, "at most", 1.1)
    if shell := sections.get("shell"):
        yield Target("Seconds for `sigray --help`", shell["help"]["mean"], "at most", 0.3)
        yield Target("Seconds for `sigray compare`", shell["crop"]["compare"]["mean"], "at most", 1)
    if training := sections.get("training"):
        ratio = training["ray"]["rate"] / training["bare"]["rate"]
        yield Target("Ray Train throughput / the local loop's", ratio, "at least", 0.9)


def _compute_time_ratio(times: Metrics, numerator_key: str, denominator_key: str) -> float:
    return float(times[numerator_key]["mean"] / times[denominator_key]["mean"])
