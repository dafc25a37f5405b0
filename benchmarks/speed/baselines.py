"""Two published pipelines in eager PyTorch, which process one image at a time.

They use random weights, because the weights do not affect speed.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from benchmarks.speed.workload import Case
from sigray.imaging import InkMap, convert_to_ink_map
from sigray.training.signet.networks import Encoder, build_signet
from sigray.training.xception.backbone import XCEPTION_BACKBONE, split_backbone
from sigray.training.xception.networks import Classifier, Embedder
from sigray.verification.preprocessing import SQUARE_SIDE, binarize_to_square, center_on_canvas

type PathsBySigner = Mapping[str, Sequence[Path]]
type Baseline = Callable[[Case], float]


def build_xception_baseline(reference_paths: PathsBySigner) -> Baseline:
    trunk, tail = split_backbone(XCEPTION_BACKBONE, pretrained=False)
    embedder = Embedder(tail, trunk(torch.rand(2, 1, SQUARE_SIDE, SQUARE_SIDE)))
    encoder = nn.Sequential(trunk, embedder)
    return _build_baseline(binarize_to_square, encoder, Classifier(), reference_paths)


def build_signet_baseline(reference_paths: PathsBySigner) -> Baseline:
    encoder = Encoder([build_signet()])
    return _build_baseline(center_on_canvas, encoder, torch.cdist, reference_paths)


def _build_baseline(
    preprocess: Callable[[InkMap], InkMap],
    encoder: nn.Module,
    scorer: Callable[[Tensor, Tensor], Tensor],
    reference_paths: PathsBySigner,
) -> Baseline:
    """Encode the references now, and return a function that scores a case against them."""
    torch.set_num_threads(1)
    encoder.eval()

    @torch.inference_mode()
    def encode_file(path: Path) -> Tensor:
        ink = convert_to_ink_map(255 - np.asarray(Image.open(path).convert("L")))
        features: Tensor = encoder(torch.from_numpy(preprocess(ink))[None, None])
        return features.flatten(1)

    reference_features = {
        signer: torch.cat(list(map(encode_file, paths)))
        for signer, paths in reference_paths.items()
    }

    @torch.inference_mode()
    def score_case(case: Case) -> float:
        return float(scorer(encode_file(case.path), reference_features[case.signer]).mean())

    return score_case
