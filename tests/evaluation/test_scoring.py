"""Tests that evaluation reproduces the scores and verdicts of `Verifier.compare`."""

import numpy as np
import pytest

from sigray import Verdict, Verifier
from sigray.corpora.samples import discover_samples
from sigray.corpora.synthetic import SyntheticWriter, render_letter
from sigray.evaluation.scoring import sample_references, score_writers
from sigray.evaluation.trials import measure_distances

WRITER, IMPOSTOR = SyntheticWriter(1), SyntheticWriter(2)


def join_horizontally(left, right, gap):
    height = max(len(left), len(right))
    left = np.pad(left, [(0, height - len(left)), (0, gap)], constant_values=255)
    return np.hstack([left, np.pad(right, [(0, height - len(right)), (0, 0)], constant_values=255)])


QUESTIONED_IMAGES = {
    "genuine": WRITER.sign(10),
    "forged": WRITER.forge(0),
    "impostor": IMPOSTOR.sign(0),
    "upside_down": np.rot90(WRITER.sign(11), 2),
    "sideways": np.rot90(WRITER.sign(12)),
    "upside_down_impostor": np.rot90(IMPOSTOR.sign(1), 2),
    "next_to_cosigner": join_horizontally(WRITER.sign(13), IMPOSTOR.sign(2), 100),
    "cosigned_letter": render_letter([IMPOSTOR.sign(3), WRITER.sign(14)], 0).pixels,
    "letter_with_forgery": render_letter([WRITER.sign(15), WRITER.forge(1)], 0).pixels,
    "letter_of_impostors": render_letter([IMPOSTOR.sign(4), SyntheticWriter(5).sign(0)], 0).pixels,
    "illegible": WRITER.sign(16) // 10 + 230,
    "blank": np.full((99, 99), 255, np.uint8),
}


@pytest.fixture(scope="module")
def measured_writer(model, tmp_path_factory, save_image):
    """The writer's distances, genuine paths and questioned paths, which count as forgeries."""
    directory = tmp_path_factory.mktemp("corpus")
    for attempt in range(4):
        save_image(directory / f"writer/genuine/{attempt}.png", WRITER.sign(attempt))
    for name, image in QUESTIONED_IMAGES.items():
        save_image(directory / f"writer/forged/{name}.png", image)
    samples, _ = discover_samples([directory])
    (distances,) = measure_distances(samples, [model], ["scanned"]).distances[0]["scanned"]
    genuine_paths = [sample.path for sample in samples if sample.is_genuine]
    return distances, genuine_paths, [sample.path for sample in samples if not sample.is_genuine]


@pytest.mark.parametrize(("reference_count", "rate"), [(1, 0.02), (3, 0.02), (3, 0.2)])
def test_evaluation_matches_verifier_compare(measured_writer, reference_count, rate):
    distances, genuine_paths, questioned_paths = measured_writer
    verifier = Verifier(false_accept=rate, false_reject=rate)
    calibration = verifier.matcher.calibration.get_score_calibration(reference_count)
    trials = score_writers([distances], reference_count, calibration, verifier.rates)[0].skilled
    accepted, rejected = trials.classify(calibration, verifier.rates)
    reference_sets, _ = sample_references(distances, reference_count)
    references, reasons = [genuine_paths[index] for index in reference_sets[1]], {}
    for index, path in enumerate(questioned_paths):
        result, trial = verifier.compare(path, references), (1, index)
        reasons[path.stem] = result.reason
        is_judged = result.reason not in ("no_signature", "poor_image")
        assert np.isfinite(trials.scores[trial]) == is_judged, path.stem
        assert accepted[trial] == (result.verdict is Verdict.GENUINE), path.stem
        assert rejected[trial] == (result.verdict is Verdict.SUSPECT or not is_judged), path.stem
        scores = trials.signature_scores[trial]
        expected_scores = sorted(signature.score for signature in result.signatures)
        assert scores[np.isfinite(scores)] == pytest.approx(expected_scores, abs=1e-4), path.stem
    # Check that the images exercise rotation, grouping and the rules for several signatures.
    for name in ("upside_down", "sideways", "next_to_cosigner"):
        assert reasons[name] in ("match", "uncertain"), name
    expected_reasons = {"match", "mismatch", "signer_not_found", "poor_image", "no_signature"}
    assert expected_reasons <= set(reasons.values())
