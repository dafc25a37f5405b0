"""Progress on standard error: a bar on a terminal, and a periodic line otherwise."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from math import ceil
from time import monotonic

from sigray.cli.console import print_error

LOG_INTERVAL_SECONDS = 60

type TitledProgressCallback = Callable[[str, int, int], None]
"""Receives a title, the completed count and the total count."""


def show_progress_bars(
    idle_title: str = "Working",
) -> AbstractContextManager[TitledProgressCallback]:
    """Yield a callback that displays progress. The bar restarts whenever the title changes.

    Args:
        idle_title: Label of the indeterminate bar shown while no counted step is in progress.
    """
    return _show_rich_bars(idle_title) if sys.stderr.isatty() else nullcontext(_make_line_logger())


@contextmanager
def show_progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback for a single bar, which receives the completed and total counts."""
    with show_progress_bars() as update_progress:
        yield partial(update_progress, title)


@contextmanager
def print_resume_hint_on_interrupt() -> Iterator[None]:
    """Tell the user how to resume if Ctrl-C interrupts a command that saves its progress."""
    try:
        yield
    except KeyboardInterrupt:
        print_error("Interrupted. Run the same command again to resume.")
        raise


@contextmanager
def _show_rich_bars(idle_title: str) -> Iterator[TitledProgressCallback]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        *Progress.get_default_columns(),
        "{task.fields[count]}",
        console=Console(stderr=True, soft_wrap=True),
        refresh_per_second=4,
        speed_estimate_period=600,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bars:
        active_bar = bars.add_task("", visible=False, count="")
        idle_bar = bars.add_task(idle_title, total=None, count="")

        def update_progress(title: str, completed: int, total: int) -> None:
            if title != bars.tasks[0].description:
                bars.reset(active_bar, description=title, completed=completed, count="")
            count, is_active = f"{completed:,}/{total:,}", completed < total
            bars.update(
                active_bar, completed=completed, total=total, visible=is_active, count=count
            )
            bars.update(idle_bar, visible=not is_active)

        yield update_progress


def _make_line_logger() -> TitledProgressCallback:
    last_log_times: dict[str, float] = {}
    starts: dict[str, tuple[float, int]] = {}

    def log_progress(title: str, completed: int, total: int) -> None:
        now = monotonic()
        if completed:
            starts.setdefault(title, (now, completed))
        if (
            0 < completed < total
            and now - last_log_times.setdefault(title, now) >= LOG_INTERVAL_SECONDS
        ):
            last_log_times[title] = now
            start_time, start_count = starts[title]
            seconds = (now - start_time) * (total - completed) / max(completed - start_count, 1)
            print_error(f"{title}: {completed:,} of {total:,}, about {ceil(seconds / 60)} min left")

    return log_progress
