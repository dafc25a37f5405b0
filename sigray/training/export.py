"""Export of trained networks to a model directory."""

import logging
import warnings
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import onnx
import torch
from safetensors.torch import save
from torch import nn


def export_graph(
    network: nn.Module,
    path: Path,
    example_inputs: Sequence[torch.Tensor],
    dynamic_axes: Sequence[Sequence[int]],
) -> None:
    """Put `network` in evaluation mode and write it to `path` as a self-contained ONNX graph.

    Args:
        network: The module to export.
        path: The `.onnx` file to write.
        example_inputs: One tensor for each argument of `network`, used for tracing.
        dynamic_axes: For each input, the axes that accept any length.
    """
    shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in dynamic_axes]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(), tuple(example_inputs), dynamic_shapes=shapes, verbose=False
        )
    assert program is not None
    proto = program.model_proto
    # The exporter's metadata contains source locations, which reveal the training machine's paths.
    graph = proto.graph
    values = chain(graph.input, graph.output, graph.value_info, graph.initializer)
    for element in (graph, *graph.node, *values):
        del element.metadata_props[:]
    onnx.save(proto, path)


def export_weights(network: nn.Module, path: Path) -> None:
    """Write the state dict of `network` as safetensors in float16, which suffices for fine-tuning.

    The keys are the module's attribute names, so renaming an attribute breaks existing files.
    """
    weights = {
        name: (tensor.half() if tensor.is_floating_point() else tensor).contiguous()
        for name, tensor in network.state_dict().items()
    }
    path.write_bytes(save(weights))
