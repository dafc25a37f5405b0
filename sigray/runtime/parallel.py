"""A parallel map that uses Ray Data if Ray is running, and this process otherwise."""

import math
import pickle
import re
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sigray.errors import ClusterError, SigrayError
from sigray.runtime.cluster import get_error_summary, is_ray_running

MAX_ITEMS_PER_BLOCK = 16
MIN_BLOCKS_PER_ACTOR = 4
MAX_BLOCK_RETRIES = 20
"""The maximum number of retries of a block whose actor died.

Ray's default is unlimited, so a block that crashes its actor would be retried forever. Retries on
an unreachable node count toward this limit until Ray declares the node dead, so 5 are too few.
"""

_BATCH_OPTIONS: dict[str, Any] = {"batch_size": None, "batch_format": "pyarrow"}


@dataclass(frozen=True)
class ActorPool[SharedT]:
    """Options for running `parallel_map` on long-lived actors with one CPU each.

    Attributes:
        size: The maximum number of actors. None means one per CPU of the cluster.
        initializer: Called once in each actor with that actor's copy of `shared`.
    """

    size: int | None = None
    initializer: Callable[[SharedT], object] | None = None


def parallel_map[InputT, SharedT, OutputT](
    function: Callable[[InputT, SharedT], OutputT],
    items: Sequence[InputT],
    shared: SharedT,
    actor_pool: ActorPool[SharedT] | None = None,
) -> Iterator[OutputT]:
    """Yield `function(item, shared)` for each item.

    Args:
        function: Its arguments and its result must be picklable.
        items: Without `actor_pool`, each item is one Ray task and should take about a second.
        shared: The second argument of every call, written to Ray's object store once. Each task or
            actor deserializes its own copy, so an actor can keep state in it.
        actor_pool: Run on actors instead of tasks. Ignored if Ray is not running.

    Yields:
        The results in input order, or in completion order on an actor pool.

    Raises:
        SigrayError: If `function` raises one.
        ClusterError: If a task or an actor fails for another reason.
    """
    if not is_ray_running() or not items:
        yield from (function(item, shared) for item in items)
        return
    from ray.exceptions import RayError

    try:
        dataset = _build_dataset(function, items, shared, actor_pool)
        for block in dataset.iter_batches(**_BATCH_OPTIONS):
            for output, function_error in map(pickle.loads, block["outcome"].to_pylist()):
                if function_error:
                    raise function_error
                yield output
    except RayError as error:
        cause = re.sub(r"^sigray\.errors\.\w+: ", "", get_error_summary(error))
        raise ClusterError(f"A Ray task failed: {cause}") from error


def _build_dataset(
    function: Callable[..., object],
    items: Sequence[object],
    shared: object,
    pool: ActorPool[Any] | None,
) -> Any:
    """Return a lazy Ray dataset whose column "outcome" holds pickled (output, error) pairs."""
    import ray.data

    rows = [{"item": pickle.dumps(item)} for item in items]
    # Ray resolves an object reference that is a direct argument, but not one inside a list.
    mapper_args = function, [ray.put(shared)], pool and pool.initializer
    if pool is None:
        dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
        dataset.context.execution_options.preserve_order = True
        return dataset.map_batches(
            lambda block: _BlockMapper(*mapper_args)(block), **_BATCH_OPTIONS
        )
    size = min(pool.size or max(int(ray.cluster_resources().get("CPU", 1)), 1), len(rows))
    block_count = max(math.ceil(len(rows) / MAX_ITEMS_PER_BLOCK), MIN_BLOCKS_PER_ACTOR * size)
    dataset = ray.data.from_items(rows, override_num_blocks=min(block_count, len(rows)))
    with warnings.catch_warnings():
        # `max_task_retries` can be passed only through the deprecated `ray_remote_args`.
        warnings.filterwarnings("ignore", "`ray_remote_args`")
        return dataset.map_batches(
            _BlockMapper,
            fn_constructor_args=mapper_args,
            compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=size, max_size=size),
            num_cpus=1,
            max_task_retries=MAX_BLOCK_RETRIES,
            **_BATCH_OPTIONS,
        )


class _BlockMapper:
    """Applies a function to each pickled item of a PyArrow table, inside a Ray worker."""

    def __init__(self, function: Any, shared_object_refs: list[Any], initializer: Any) -> None:
        import cv2
        import ray

        cv2.setNumThreads(1)
        self._function, self._shared = function, ray.get(shared_object_refs[0])
        if initializer:
            initializer(self._shared)

    def __call__(self, block: Any) -> Any:
        import pyarrow as pa

        outcomes = map(self._process_item, map(pickle.loads, block["item"].to_pylist()))
        return pa.table({"outcome": list(map(pickle.dumps, outcomes))})

    def _process_item(self, item: object) -> tuple[object, SigrayError | None]:
        # Errors are returned as data, because Ray Data replaces a raised exception with its own.
        try:
            return self._function(item, self._shared), None
        except SigrayError as error:
            return None, error
        except Exception as error:
            cluster_error = ClusterError(f"A Ray task failed: {type(error).__name__}: {error}")
            cluster_error.add_note(traceback.format_exc())
            return None, cluster_error
