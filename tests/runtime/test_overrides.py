import os
import signal
from types import SimpleNamespace

import pytest

from sigray.runtime.overrides import (
    defer_interrupt,
    override_environment,
    patch_attribute,
    set_environment_defaults,
)


def test_environment_is_restored_after_an_error(monkeypatch):
    monkeypatch.setenv("SIGRAY_WAS_SET", "before")
    with (
        pytest.raises(KeyError),
        override_environment({"SIGRAY_WAS_SET": None, "SIGRAY_WAS_UNSET": "1"}),
    ):
        os.environ["SIGRAY_WAS_SET"]
    assert os.environ["SIGRAY_WAS_SET"] == "before"
    assert "SIGRAY_WAS_UNSET" not in os.environ


def test_default_does_not_replace_an_existing_value(monkeypatch):
    monkeypatch.setenv("SIGRAY_WAS_SET", "user")
    with set_environment_defaults({"SIGRAY_WAS_SET": "default", "SIGRAY_WAS_UNSET": "default"}):
        assert (os.environ["SIGRAY_WAS_SET"], os.environ["SIGRAY_WAS_UNSET"]) == ("user", "default")


def test_interrupt_is_deferred_until_the_block_exits():
    original_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    finished = False
    try:
        with pytest.raises(KeyboardInterrupt), defer_interrupt():
            signal.raise_signal(signal.SIGINT)
            finished = True
    finally:
        signal.signal(signal.SIGINT, original_handler)
    assert finished


def test_patch_attribute_restores_the_value_after_an_error():
    target = SimpleNamespace(divisor=1)
    with pytest.raises(ZeroDivisionError), patch_attribute(target, "divisor", 0):
        _ = 1 / target.divisor
    assert target.divisor == 1


def test_patch_attribute_raises_if_the_attribute_is_missing():
    target = SimpleNamespace()
    with pytest.raises(AttributeError, match="renamed"), patch_attribute(target, "renamed", 0):
        pytest.fail("The block ran without the patch.")
    assert not vars(target)
