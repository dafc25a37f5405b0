"""Locating the system programs that some tests need."""

import os
import shutil

import pytest


def skip_or_fail(reason):
    """Skip the current test, or fail it in CI, where every prerequisite must be present."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(name):
    """Return the path of the executable `name`, or call `skip_or_fail` if it is not installed."""
    return shutil.which(name) or skip_or_fail(f"{name} is not installed")
