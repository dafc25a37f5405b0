import os

import numpy as np
import pytest
import torch

from sigray.corpora.synthetic import SyntheticWriter
from sigray.detection.postprocessing import decode_boxes
from sigray.errors import SigrayError
from sigray.imaging import Box
from sigray.training import loop
from sigray.training.detector.networks import Cleaner, CleanerLoss, Finder, FinderLoss
from sigray.training.detector.views import build_targets
from sigray.training.job import Job
from sigray.training.prefetch import prefetch_batches
from sigray.training.settings import Settings
from sigray.training.stage import BatchSource, Stage
from sigray.training.strokes.data import INK_TRANSFORM, Writer
from sigray.training.strokes.data import sample_batch as sample_strokes_batch
from sigray.training.strokes.descent import OPTIMIZER_CONFIG
from sigray.training.strokes.network import Strokes
from sigray.training.strokes.variation import splice_writers
from sigray.training.trainer import LocalTrainer
from sigray.verification.preprocessing import STROKES_WIDTH
from tests.training.toy_stages import SGD, MeanEstimator, build_single_step_stage


def create_normal_source(batch_size=16):
    return BatchSource.from_samplers(lambda rng: [rng.normal(3, 1, batch_size)], None, 0)


def fit_mean(checkpoint_directory, interrupt_after=None):
    """Train for 600 steps, and return the estimate and the number of batches sampled."""
    batches = []

    def sample_batch(rng):
        if len(batches) == interrupt_after:
            raise KeyboardInterrupt
        batches.append([rng.normal(3, 1, 16)])
        return batches[-1]

    source = BatchSource.from_samplers(sample_batch, None, 0)
    stage = Stage("mean", MeanEstimator(), lambda: source, 600, 0.1)
    list(LocalTrainer().fit(stage, checkpoint_directory, 100))
    return stage.network.estimate.item(), len(batches)


def test_resumed_run_equals_uninterrupted_run(tmp_path):
    expected, _ = fit_mean(tmp_path / "uninterrupted")
    with pytest.raises(KeyboardInterrupt):
        fit_mean(tmp_path / "resumed", interrupt_after=250)
    assert fit_mean(tmp_path / "resumed") == (expected, 400)
    assert fit_mean(tmp_path / "resumed") == (expected, 0)
    assert expected == pytest.approx(3, abs=0.1)


def test_checkpoint_is_not_reused_for_different_parameter_shapes(tmp_path):
    for size in (1, 2):
        network = MeanEstimator(size)
        job = Job(Settings(), [], [], tmp_path, LocalTrainer(), tmp_path)
        job.fit(Stage("mean", network, lambda: create_normal_source(2), 20, 0.1))
        assert network.estimate.min() > 1


def test_ema_of_short_run_does_not_retain_initial_weights(tmp_path):
    stage = Stage("mean", MeanEstimator(), create_normal_source, 20, 0.1)
    list(LocalTrainer().fit(stage, tmp_path, 100))
    assert stage.network.estimate.item() > 1.3


def test_divergence_raises_and_saves_no_checkpoint(tmp_path):
    stage = Stage("mean", MeanEstimator(), create_normal_source, 100, 1e6, SGD)
    with pytest.raises(SigrayError, match=r"diverged by step 50 at rate=1e\+06"):
        list(LocalTrainer().fit(stage, tmp_path, 50))
    assert list(tmp_path.iterdir()) == []


def test_prefetching_preserves_batches_and_order():
    source = BatchSource.from_samplers(
        lambda rng: [rng.random(3), np.array([os.getpid()])], None, 0
    )
    batch_indices = range(5, 20, 3)
    values, process_ids = zip(*prefetch_batches(source, batch_indices, 2), strict=True)
    assert np.array_equal(values, [batch[0] for batch in source.iter_batches(batch_indices)])
    assert len(set(np.concatenate(process_ids)) - {os.getpid()}) == 2


def test_splicing_uses_one_column_for_all_signatures_of_a_writer():
    batch = np.arange(40 * 2 * STROKES_WIDTH, dtype="f4").reshape(40, 2, 1, STROKES_WIDTH)
    result = splice_writers(batch, np.random.default_rng(0))
    is_replaced = result != batch
    assert (is_replaced[:, 0] == is_replaced[:, 1]).all()
    assert 10 < is_replaced.any((1, 2, 3)).sum() < 30
    assert np.array_equal(result[is_replaced], np.roll(batch, 1, 0)[..., ::-1][is_replaced])


def build_strokes_stage(step_count=1, writer_count=4):
    writers = [
        Writer(
            "c",
            {
                "": [
                    INK_TRANSFORM.apply(SyntheticWriter(seed).sign(attempt)) for attempt in range(2)
                ]
            },
        )
        for seed in range(writer_count + 1)
    ]
    source = BatchSource.from_samplers(
        lambda rng: [sample_strokes_batch(writers, rng, writer_count)], None, 0
    )
    torch.manual_seed(0)
    network = Strokes(False)
    # The real backbones take about 30 seconds in bfloat16 on a CPU.
    for encoder in network.teacher, network.encoder:
        encoder.stem = torch.nn.AvgPool2d(16)
        encoder.trunk = torch.nn.Conv2d(1, encoder.judge.in_channels, 1)
    return Stage("strokes", network, lambda: source, step_count, 1e-3, OPTIMIZER_CONFIG)


def test_muon_state_is_restored_from_checkpoint(tmp_path):
    trainer = LocalTrainer()
    list(trainer.fit(uninterrupted := build_strokes_stage(3, 8), tmp_path / "uninterrupted", 100))
    next(trainer.fit(build_strokes_stage(3, 8), tmp_path / "resumed", 1))
    list(trainer.fit(resumed := build_strokes_stage(3, 8), tmp_path / "resumed", 100))
    # Compare one Muon kernel. Some AdamW gradients are pure rounding error, which varies by run.
    torch.testing.assert_close(
        resumed.network.encoder.describe[0].weight, uninterrupted.network.encoder.describe[0].weight
    )


def test_muon_equalizes_update_across_singular_values():
    kernel = torch.nn.Parameter(torch.zeros(16, 16))
    kernel.grad = torch.linspace(1, 5, 16).diag()
    OPTIMIZER_CONFIG.create_optimizer({"encoder.kernel": kernel}).step()
    updates = -kernel.detach().diag()
    assert 0 < updates.max() < 2 * updates.min()


def build_cleaner_stage():
    ink = np.random.default_rng(0).random((2, 1, 32, 32), np.float32)
    source = BatchSource(lambda indices: [(ink, ink, 1 - ink)])
    torch.manual_seed(0)
    return Stage("cleaner", CleanerLoss(Cleaner()), lambda: source, 1, 1e-3)


def build_finder_stage():
    pages = np.random.default_rng(0).random((2, 1, 64, 64), np.float32)
    target_maps = np.stack([build_targets([Box(8, 16, 48, 24)])[:, :8, :8]] * 2)
    source = BatchSource(lambda indices: [(pages, target_maps)])
    torch.manual_seed(0)
    return Stage("finder", FinderLoss(Finder(False)), lambda: source, 1, 1e-3)


@pytest.mark.parametrize(
    "build_stage",
    [build_strokes_stage, build_cleaner_stage, build_finder_stage, build_single_step_stage],
)
def test_mixed_precision_loss_is_close_to_float32_loss(build_stage, monkeypatch):
    def compute_loss(dtype):
        monkeypatch.setattr(loop, "get_autocast_dtype", lambda device: dtype)
        ((progress, _),) = loop.run_training_loop(build_stage(), torch.device("cpu"), 1)
        return progress.metrics["loss"]

    float32_loss = compute_loss(None)
    assert float32_loss != compute_loss(torch.bfloat16) == pytest.approx(float32_loss, rel=0.1)


def test_finder_targets_decode_to_original_boxes():
    boxes = [Box(21, 30, 120, 41), Box(170, 150, 90, 60)]
    assert [box for box, _ in decode_boxes(build_targets(boxes)[:5], 1)] == boxes
