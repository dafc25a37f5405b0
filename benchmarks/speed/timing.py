"""Wall-clock timing of calls and commands, in seconds."""

import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence

SIGRAY_COMMAND = (sys.executable, "-m", "sigray")
INPUTS_PER_ROUND = 7


def time_call(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def time_interleaved[InputT](
    functions: Mapping[str, Callable[[InputT], object]], inputs: Sequence[InputT]
) -> dict[str, dict[str, float]]:
    """Return each function's "mean" and "median" time over `inputs`, without the first (warm-up).

    The functions alternate every `INPUTS_PER_ROUND` inputs, so that a temporary slowdown of the
    machine affects all of them. Each function is called once for each input.
    """
    durations: dict[str, list[float]] = {name: [] for name in functions}
    for round_inputs in itertools.batched(inputs, INPUTS_PER_ROUND, strict=False):
        for name, function in functions.items():
            durations[name] += [time_call(function, argument) for argument in round_inputs]
    return {
        name: {"mean": statistics.mean(seconds[1:]), "median": statistics.median(seconds[1:])}
        for name, seconds in durations.items()
    }


def run_sigray(*arguments: object) -> None:
    """Run the CLI in a new process, and exit if it fails. Status 1 is a verdict, not a failure."""
    command = [*SIGRAY_COMMAND, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode not in (0, 1):
        sys.exit(f"sigray {arguments[0]} failed: {process.stderr}")
