"""Conversion of the stacking ensemble to ONNX, so that inference does not need XGBoost.

Each graph takes the features of n questioned signatures and of m references, and returns the
forgery logits [n, m].
"""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import onnx
import xgboost
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnx.helper import make_node

from sigray.training.signet.stack import Stack

ML_DOMAIN = "ai.onnx.ml"


def build_stacked_graph(stack: Stack) -> onnx.ModelProto:
    """Return the scorer that combines the boosters of all networks."""
    names = [f"logit{index}" for index in range(len(stack.boosters))]
    nodes = [node for i, name in enumerate(names) for node in _make_booster_nodes(stack, i, name)]
    nodes += [
        make_node("Concat", names, ["booster_logits"], axis=1),
        make_node("Sigmoid", ["booster_logits"], ["probabilities"]),
        _make_constant("weights", stack.combiner.coef_.T.astype(np.float32)),
        _make_constant("bias", stack.combiner.intercept_.astype(np.float32)),
        make_node("Gemm", ["probabilities", "weights", "bias"], ["logit"]),
    ]
    return _build_scorer(stack, nodes)


def build_member_graph(stack: Stack, network_index: int) -> onnx.ModelProto:
    """Return the scorer that uses only the booster of one network."""
    return _build_scorer(stack, _make_booster_nodes(stack, network_index, "logit"))


def _build_scorer(stack: Stack, classifier_nodes: list[NodeProto]) -> onnx.ModelProto:
    """Wrap nodes that map "differences" [n × m, networks, features] to "logit" [n × m, 1]."""
    feature_shape = [len(stack.boosters), stack.boosters[0].num_features()]
    nodes = [
        _make_constant("reference_axis", np.array([1], np.int64)),
        make_node("Unsqueeze", ["questioned", "reference_axis"], ["expanded"]),
        make_node("Sub", ["expanded", "references"], ["signed_differences"]),
        make_node("Abs", ["signed_differences"], ["pairwise_differences"]),
        _make_constant("flat_shape", np.array([-1, *feature_shape], np.int64)),
        make_node("Reshape", ["pairwise_differences", "flat_shape"], ["differences"]),
        *classifier_nodes,
        make_node("Shape", ["pairwise_differences"], ["output_shape"], end=2),
        make_node("Reshape", ["logit", "output_shape"], ["logits"]),
    ]
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [count, *feature_shape])
        for name, count in (("questioned", "n"), ("references", "m"))
    ]
    output = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["n", "m"])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(ML_DOMAIN, 3)]
    graph = helper.make_graph(nodes, "scorer", inputs, [output])
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def _make_booster_nodes(stack: Stack, network_index: int, output: str) -> list[NodeProto]:
    index, differences = f"network{network_index}", f"differences{network_index}"
    attributes: dict[str, Any] = {"n_targets": 1, **_convert_trees(stack.boosters[network_index])}
    return [
        _make_constant(index, np.array(network_index, np.int64)),
        make_node("Gather", ["differences", index], [differences], axis=1),
        make_node("TreeEnsembleRegressor", [differences], [output], domain=ML_DOMAIN, **attributes),
    ]


def _convert_trees(booster: xgboost.Booster) -> dict[str, Any]:
    """Return the attributes of `TreeEnsembleRegressor`: parallel lists over all trees' nodes."""
    attributes = defaultdict(list)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    for tree_id, tree in enumerate(trees):
        for node_id, left_child in enumerate(tree["left_children"]):
            # "split_conditions" holds the weight of a leaf, or the threshold of a branch.
            value, is_leaf = float(tree["split_conditions"][node_id]), left_child < 0
            row = {
                "nodes_treeids": tree_id,
                "nodes_nodeids": node_id,
                "nodes_modes": "LEAF" if is_leaf else "BRANCH_LT",
                "nodes_featureids": 0 if is_leaf else tree["split_indices"][node_id],
                "nodes_values": value,
                "nodes_truenodeids": max(left_child, 0),
                "nodes_falsenodeids": max(tree["right_children"][node_id], 0),
            }
            if is_leaf:
                row |= {"target_treeids": tree_id, "target_nodeids": node_id}
                row |= {"target_ids": 0, "target_weights": value}
            for name, entry in row.items():
                attributes[name].append(entry)
    return attributes


def _make_constant(name: str, value: np.ndarray) -> NodeProto:
    return make_node("Constant", [], [name], value=numpy_helper.from_array(value))
