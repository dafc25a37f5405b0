"""Run a batch's tasks and record their outputs in the journal, in this process or on Ray."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sigray.batch.copy_search import find_copy_sources
from sigray.batch.journal import Journal, compute_journal_key, format_resume_message
from sigray.batch.planning import Task
from sigray.batch.worker import TaskOutput, Worker
from sigray.errors import ClusterError, SigrayError
from sigray.runtime.cluster import open_ray_session, should_use_ray
from sigray.runtime.parallel import ActorPool, parallel_map
from sigray.verification.analysis import DocumentAnalysis

# A single-core cost model, used only to decide whether starting Ray is worthwhile.
SECONDS_PER_FILE, BYTES_PER_SECOND = 0.06, 2_000_000


class ExecutionSummary(NamedTuple):
    """The outcome of `execute_tasks`.

    Attributes:
        journal_keys: For each task, the key of its final output.
        resumed_count: Number of documents that the journal already contained.
        used_ray: Whether the documents were analyzed on Ray.
    """

    journal_keys: list[bytes]
    resumed_count: int
    used_ray: bool


def execute_tasks(
    tasks: Sequence[Task],
    worker: Worker,
    journal: Journal,
    work_directory: Path,
    actor_count: int | None,
    report_progress: Callable[[int, int], None],
) -> ExecutionSummary:
    """Analyze each document once, search for copies, and update the results of those found.

    Args:
        tasks: All tasks of the batch. Those that `journal` contains are skipped.
        worker: An unused worker, which is copied for each stage and each actor.
        journal: Receives each output as soon as it is complete.
        work_directory: A local directory for temporary files.
        actor_count: Number of Ray actors, 0 to run in this process, or None to decide by size.
        report_progress: Receives the number of analyzed documents and the total.
    """

    def get_pending_tasks() -> dict[bytes, Task]:
        return {key: task for key, task in zip(keys, tasks, strict=True) if key not in journal}

    def run_stage(pending: Mapping[bytes, Task], use_ray: bool, start: int) -> None:
        with closing(_run_tasks(pending, replace(worker), use_ray, actor_count)) as outputs:
            for completed_count, (key, output) in enumerate(outputs, start + 1):
                journal[key] = output
                report_progress(min(completed_count, len(tasks)), len(tasks))

    tasks, keys = list(tasks), [compute_journal_key(task, worker) for task in tasks]
    pending = get_pending_tasks()
    resumed_count = len(tasks) - len(pending)
    use_ray = _is_ray_faster(pending) if actor_count is None else bool(pending and actor_count)
    report_progress(resumed_count, len(tasks))
    run_stage(pending, use_ray, resumed_count)

    analyses = _iter_analyses(tasks, (journal[key] for key in keys))
    copy_sources = find_copy_sources(analyses, worker.root, work_directory)
    for index, task in enumerate(tasks):
        if task.entry.name in copy_sources and (analysis := journal[keys[index]].analysis):
            analysis = replace(analysis, fingerprints={})  # Only the copy search needs them.
            tasks[index] = task._replace(
                analysis=analysis, copy_sources=copy_sources[task.entry.name]
            )
            keys[index] = compute_journal_key(tasks[index], worker)
    pending = get_pending_tasks()
    run_stage(pending, actor_count != 0 and _is_ray_faster(pending), len(tasks))
    return ExecutionSummary(keys, resumed_count, use_ray)


def _iter_analyses(
    tasks: Iterable[Task], outputs: Iterable[TaskOutput]
) -> Iterator[tuple[Task, DocumentAnalysis | None]]:
    """Yield each task, with `expected_sha256` set, and its analysis.

    The copy search reopens documents. Without the digest, one that was replaced after its analysis
    could pass as a rescan of the document whose signature it copied.
    """
    for task, (_, analysis) in zip(tasks, outputs, strict=True):
        entry = task.entry._replace(expected_sha256=analysis.sha256 if analysis else None)
        yield task._replace(entry=entry), analysis


def _is_ray_faster(tasks: Mapping[bytes, Task]) -> bool:
    seconds = sum(SECONDS_PER_FILE + task.entry.size / BYTES_PER_SECOND for task in tasks.values())
    return bool(tasks) and should_use_ray(seconds)


def _run_tasks(
    tasks: Mapping[bytes, Task], worker: Worker, use_ray: bool, actor_count: int | None
) -> Generator[tuple[bytes, TaskOutput]]:
    """Yield each task's key and output in order of completion."""
    if not use_ray:
        with closing(worker.loader):
            yield from (_run_keyed_task(item, worker) for item in tasks.items())
        return
    actor_pool = ActorPool(actor_count, _check_root_is_visible)
    with open_ray_session():
        try:
            yield from parallel_map(_run_keyed_task, list(tasks.items()), worker, actor_pool)
        except SigrayError as error:
            raise ClusterError(format_resume_message(error)) from error


def _run_keyed_task(item: tuple[bytes, Task], worker: Worker) -> tuple[bytes, TaskOutput]:
    key, task = item
    return key, worker.run_task(task)


def _check_root_is_visible(worker: Worker) -> None:
    if isinstance(worker.root, Path) and not worker.root.is_dir():
        raise ClusterError(f"A node cannot access {worker.root}. Move it to shared storage.")
