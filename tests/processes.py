"""Finding the subprocesses that a test has started."""

from contextlib import suppress

import psutil


def find_descendants(command_substring, parent_pid=None):
    """Return the descendants of `parent_pid` (default: this process) with a matching command."""
    matches = []
    for process in psutil.Process(parent_pid).children(recursive=True):
        with suppress(psutil.Error):  # The process has exited since it was listed.
            if command_substring in " ".join(process.cmdline()):
                matches.append(process)
    return matches
