"""Runs `parallel_map` on a local Ray, interrupts it, and prints its observations as JSON.

Run this script only through `run_isolated`.
"""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil

from sigray.errors import SigrayError, UsageError
from sigray.runtime.cluster import has_cluster, open_ray_session
from sigray.runtime.environment import disable_telemetry
from sigray.runtime.parallel import ActorPool, parallel_map


def count_calls(_item, state):
    print("Worker output must not reach the driver's stdout.")
    state["call_count"] += 1
    return state["call_count"], os.environ["HOME"]


def raise_usage_error(item, _shared=None):
    raise UsageError(f"invalid item {item}")


def capture_error(function, actor_pool=None):
    try:
        return list(parallel_map(function, [0], None, actor_pool))
    except SigrayError as error:
        return f"{type(error).__name__}: {error}"


def observe_parallel_map():
    actor_pool = ActorPool(1, initializer=lambda state: state.update(call_count=0))
    call_counts, homes = zip(*parallel_map(count_calls, range(4), {}, actor_pool), strict=True)
    return {
        "task_outputs": list(parallel_map(lambda item, offset: item + offset, range(4), 10)),
        "actor_call_counts": sorted(call_counts),
        "homes": sorted({os.environ["HOME"], *homes}),
        "errors": [
            capture_error(raise_usage_error),
            capture_error(lambda item, _: 1 / item),
            capture_error(count_calls, ActorPool(1, initializer=raise_usage_error)),
        ],
    }


def main():
    # Import Ray first, so that it reads its variables before sigray has set any.
    import ray.data
    from ray._private.authentication.authentication_utils import is_token_auth_enabled

    disable_telemetry()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    original_environment = dict(os.environ)
    observed = {}
    with suppress(KeyboardInterrupt), open_ray_session():
        with open_ray_session():
            observed["has_cluster"] = has_cluster()
        observed |= observe_parallel_map()
        observed["token_auth"] = is_token_auth_enabled()
        directory = Path(os.environ["RAY_AUTH_TOKEN_PATH"]).parent
        observed["directory_mode"] = directory.stat().st_mode & 0o777
        processes = psutil.Process().children(recursive=True)
        process_names = {*ray._private.worker._global_node.all_processes}
        observed["unused_processes"] = sorted(
            {"dashboard", "log_monitor", "monitor"} & process_names
        )
        signal.raise_signal(signal.SIGINT)
    observed["remaining_processes"] = [
        process.name() for process in processes if process.is_running()
    ]
    observed["directory_exists"] = directory.exists()
    changed_items = original_environment.items() ^ os.environ.items()
    observed["changed_variables"] = sorted({name for name, _ in changed_items})
    print(json.dumps(observed))


if __name__ == "__main__":
    main()
