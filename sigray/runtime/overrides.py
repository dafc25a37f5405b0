"""Context managers that change process-global state and restore it on exit."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import FrameType


@contextmanager
def override_environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables. A value of None unsets the variable."""
    original_values = {name: os.environ.get(name) for name in variables}
    try:
        _update_environment(variables)
        yield
    finally:
        _update_environment(original_values)


def set_environment_defaults(defaults: Mapping[str, str]) -> AbstractContextManager[None]:
    """Set each environment variable in `defaults` that is not already set."""
    return override_environment({name: os.environ.get(name, defaults[name]) for name in defaults})


def _update_environment(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def patch_attribute(target: object, name: str, value: object) -> Iterator[None]:
    """Replace the attribute `name` of `target` with `value`.

    Raises:
        AttributeError: If the attribute does not exist. Some patches enforce privacy, so a library
            upgrade that renames an attribute must not disable one silently.
    """
    original_value = getattr(target, name)
    try:
        setattr(target, name, value)
        yield
    finally:
        setattr(target, name, original_value)


@contextmanager
def discard_stderr() -> Iterator[None]:
    """Redirect file descriptor 2 to the null device, which also silences native code."""
    with Path(os.devnull).open("wb") as null_device:
        original_descriptor = os.dup(2)
        try:
            os.dup2(null_device.fileno(), 2)
            yield
        finally:
            os.dup2(original_descriptor, 2)
            os.close(original_descriptor)


@contextmanager
def restore_signal_handler(signal_number: signal.Signals) -> Iterator[None]:
    """Restore the current handler of `signal_number` on exit, if the block replaces it."""
    original_handler = signal.getsignal(signal_number)
    try:
        yield
    finally:
        if original_handler is not None and signal.getsignal(signal_number) is not original_handler:
            signal.signal(signal_number, original_handler)


@contextmanager
def override_signal_handler(
    signal_number: signal.Signals, handler: Callable[[int, FrameType | None], object]
) -> Iterator[None]:
    """Install `handler` for `signal_number`. Only the main thread may call this."""
    with restore_signal_handler(signal_number):
        signal.signal(signal_number, handler)
        yield


@contextmanager
def defer_interrupt() -> Iterator[None]:
    """Delay the delivery of SIGINT (Ctrl-C) until the block exits."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Python runs signal handlers in the main thread only.
        return
    pending_signals: list[int] = []
    try:
        with override_signal_handler(
            signal.SIGINT, lambda signum, _: pending_signals.append(signum)
        ):
            yield
    finally:
        if pending_signals:
            signal.raise_signal(signal.SIGINT)
