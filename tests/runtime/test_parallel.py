"""The in-process path of `parallel_map`. `test_cluster.py` covers the paths that use Ray."""

import pytest

from sigray.runtime import parallel
from sigray.runtime.parallel import ActorPool, parallel_map


@pytest.mark.parametrize("actor_pool", [None, ActorPool(2)])
def test_parallel_map_is_lazy_and_ordered_without_ray(monkeypatch, actor_pool):
    monkeypatch.setattr(parallel, "is_ray_running", lambda: False)
    outputs = parallel_map(lambda item, dividend: dividend // item, [1, 2, 0], 10, actor_pool)
    assert [next(outputs), next(outputs)] == [10, 5]
    with pytest.raises(ZeroDivisionError):
        next(outputs)
