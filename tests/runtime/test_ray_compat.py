import pytest
from ray._private.node import Node
from ray.serve._private import api

from sigray.runtime import ray_compat


def test_missing_private_name_raises(monkeypatch):
    monkeypatch.delattr(Node, "start_api_server")
    with (
        pytest.raises(AttributeError, match="start_api_server"),
        ray_compat.disable_unused_features(),
    ):
        pass


def test_serve_start_timeout_is_overridden():
    with ray_compat.override_serve_start_timeout(123):
        assert api.HTTP_PROXY_TIMEOUT == 123
    assert api.HTTP_PROXY_TIMEOUT != 123
