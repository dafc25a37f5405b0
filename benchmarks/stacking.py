"""Measure whether inference is faster when several images are stacked into one batch.

python benchmarks/stacking.py
"""

import statistics
import timeit
from functools import partial

import numpy as np
import onnx

from sigray.model import Model

INPUT_SHAPES = {"finder": (608, 448), "cleaner": (128, 256), "encoder": (128, 256)}
"""The height and width of a typical input to each graph."""


class DynamicBatchModel(Model):
    """A model whose graphs accept any batch size, although they were exported for one image."""

    def read_file(self, name: str) -> bytes:
        model = onnx.load_from_string(super().read_file(name))
        del model.graph.value_info[:]
        for tensor in (*model.graph.input, *model.graph.output):
            tensor.type.tensor_type.shape.dim[0].dim_param = "batch_size"
        return bytes(model.SerializeToString())


def main() -> None:
    model, rng = DynamicBatchModel(), np.random.default_rng(0)
    for graph_name, shape in INPUT_SHAPES.items():
        for batch_size in (1, 2, 6):
            images = rng.random((batch_size, 1, *shape), np.float32)
            run_graph = partial(model.run_graph, graph_name, images)
            assert len(run_graph()) == batch_size
            seconds = statistics.median(timeit.repeat(run_graph, number=1, repeat=7)) / batch_size
            print(f"{graph_name}, batch size {batch_size}: {seconds * 1000:.1f} ms per image")


if __name__ == "__main__":
    main()
