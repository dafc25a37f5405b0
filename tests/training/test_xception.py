from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch

from sigray.errors import UsageError
from sigray.training.xception.backbone import XCEPTION_BACKBONE, split_backbone
from sigray.training.xception.networks import (
    Embedder,
    compute_triplet_metrics,
    mine_negative_distances,
)
from sigray.verification.preprocessing import binarize_to_square


def test_trainable_parameter_count_matches_thesis():
    trunk, tail = split_backbone(XCEPTION_BACKBONE, pretrained=False)
    embedder = Embedder(tail, trunk(torch.rand(2, 1, 128, 128)))
    parameters = [*trunk.parameters(), *embedder.parameters()]
    assert sum(p.numel() for p in parameters if p.requires_grad) == 6_851_072


@pytest.mark.parametrize("name", [XCEPTION_BACKBONE, "resnet18"])
def test_trunk_and_tail_compose_to_network_in_weights_file(name, tmp_path):
    network = timm.create_model(name).eval()
    torch.save(network.state_dict(), weights_path := tmp_path / "weights.pth")
    trunk, tail = split_backbone(name, True, weights_path)
    images = torch.rand(1, 1, 128, 128)
    with torch.no_grad():
        expected = network.forward_features((images - trunk.mean) / trunk.deviation)
        assert torch.equal(tail.eval()(trunk(images)), expected)
    assert list(tail.parameters())


def test_corrupt_weights_file_raises_usage_error(tmp_path):
    (weights_path := tmp_path / "weights.pth").write_text("a web page")
    with pytest.raises(UsageError, match=r"could not be loaded from .*weights\.pth"):
        split_backbone("resnet18", True, weights_path)


def test_failed_weights_download_raises_usage_error(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    download = Mock(side_effect=OSError("no route to host"))
    monkeypatch.setattr("timm.models._hub.download_url_to_file", download)
    with pytest.raises(UsageError, match=r"from the internet: no route.*Set weights"):
        split_backbone(XCEPTION_BACKBONE, True)


def test_triplet_metrics_classify_easy_semi_hard_and_hard():
    metrics = compute_triplet_metrics(torch.ones(4), torch.tensor([2, 1.5, 1.1, 0.5]))
    assert {name: value.item() for name, value in metrics.items()} == pytest.approx(
        {"loss": (0.1 + 0.7) / 4, "accuracy": 0.75, "easy": 0.5, "semi-hard": 0.25, "hard": 0.25}
    )


def test_mining_selects_nearest_negative_beyond_positive_or_else_farthest():
    distances = torch.tensor([[0.0, 1, 2, 3, 4]] * 2)
    is_negative = torch.tensor([[False, True, False, True, True]] * 2)
    mined = mine_negative_distances(distances, torch.tensor([1.5, 9]), is_negative)
    assert mined.tolist() == [3, 4]


def test_preprocessing_binarizes_and_pads_to_square():
    ink = np.full((64, 128), 0.1, np.float32)
    ink[10:20], ink[40, 40] = 0.6, 1
    expected = np.zeros((128, 128))
    expected[42:52] = 1
    assert np.array_equal(binarize_to_square(ink), expected)
