"""Ray startup and progress reporting for evaluation and calibration."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import count

from sigray.corpora.conditions import PAGE_CONDITIONS, add_reference_conditions
from sigray.runtime.cluster import open_ray_session, should_use_ray

SECONDS_PER_CROP, SECONDS_PER_PAGE = 0.08, 0.15
"""Approximate processing times on one core, used only to decide whether to start Ray."""

type ProgressCallback = Callable[[], None]
"""Called once for each completed file."""


@dataclass(frozen=True)
class ExecutionOptions:
    """Where the work runs, and how its progress is reported."""

    use_ray: bool | None = None
    """If None, use Ray when a cluster is configured or the work outweighs its startup time."""
    report_progress: Callable[[int, int], None] = lambda completed, total: None

    @contextmanager
    def start_execution(
        self, sample_count: int, page_count: int, model_count: int, conditions: Sequence[str]
    ) -> Iterator[ProgressCallback]:
        """Run the block with Ray if appropriate, and yield a callback that counts files."""
        seconds_per_sample = sum(
            SECONDS_PER_PAGE if condition in PAGE_CONDITIONS else SECONDS_PER_CROP
            for condition in add_reference_conditions(conditions)
        )
        seconds = model_count * (sample_count * seconds_per_sample + page_count * SECONDS_PER_PAGE)
        completed, total = count(1), sample_count + page_count
        self.report_progress(0, total)
        use_ray = should_use_ray(seconds) if self.use_ray is None else self.use_ray
        with open_ray_session() if use_ray else nullcontext():
            yield lambda: self.report_progress(next(completed), total)
