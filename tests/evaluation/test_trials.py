import copy
from collections import Counter

import numpy as np
import pytest

from sigray.corpora.conditions import simulate_fax
from sigray.corpora.samples import discover_samples, read_image
from sigray.corpora.synthetic import SyntheticWriter
from sigray.detection import detect_signatures
from sigray.evaluation import encoding
from sigray.evaluation.sampling import SampleLimits
from sigray.evaluation.scoring import score_writers
from sigray.evaluation.trials import measure_distances
from sigray.verification.matcher import Matcher


def discover_writers(directory, *writers):
    return [sample for sample in discover_samples([directory])[0] if sample.writer in writers]


@pytest.mark.parametrize(("reference_count", "set_count"), [(1, 4), (3, 20)])
def test_trials_cover_each_kind_and_exclude_references(
    model, synthetic_corpus, reference_count, set_count
):
    samples = discover_writers(synthetic_corpus, "w0", "w1")
    writers = measure_distances(samples, [model], ["scanned"]).distances[0]["scanned"]
    trials, _ = score_writers(writers, reference_count)
    assert trials.genuine.scores.shape == (set_count, 4 - reference_count)
    assert trials.skilled.scores.shape == (set_count, 2)
    assert trials.random.scores.shape == (set_count, 4)
    assert score_writers(writers, 4) == []


def test_blank_image_is_not_judged_and_repeat_is_dropped(model, tmp_path, save_image):
    images = [*map(SyntheticWriter(1).sign, (0, 0, 1)), np.full((99, 99), 255, np.uint8)]
    for index, image in enumerate(images):
        save_image(tmp_path / f"w/genuine/{index}.png", image)
    measurement = measure_distances(discover_writers(tmp_path, "w"), [model], ["scanned"])
    (trials,) = score_writers(measurement.distances[0]["scanned"], 1)
    # The blank image is questioned, but is never a reference.
    assert np.isinf(trials.genuine.scores).tolist() == [[False, True], [False, True]]
    assert measurement.unusable_references == {str(tmp_path / "w/genuine/3.png")}
    (trials,) = score_writers(measurement.distances[0]["scanned"], 2)
    assert trials.genuine.scores.tolist() == [[np.inf]] * 20
    assert measurement.duplicates.repeats == 1


def test_page_limit_reduces_questioned_images_but_not_references(model, synthetic_corpus):
    samples, limits = discover_writers(synthetic_corpus, "w0"), SampleLimits(page_samples=2)
    (distances,) = measure_distances(samples, [model], ["on-a-form"], limits=limits).distances
    (writer,) = distances["on-a-form"]
    assert writer.references.shape == (4, 4) and len(writer.genuine.layouts) == 2
    (trials,) = score_writers([writer], 1)
    # Each of the 2 questioned signatures is compared with the 3 others.
    assert trials.genuine.scores.size == 6 and trials.skilled.scores.shape == (4, 2)


def test_cheque_condition_uses_faxed_references(model, synthetic_corpus):
    samples, matcher = discover_writers(synthetic_corpus, "w0"), Matcher(model)
    measurement = measure_distances(samples, [model], ["scanned", "fax", "cheque"])
    (scanned,), (fax,), (cheque,) = measurement.distances[0].values()
    assert np.array_equal(fax.references, scanned.references)
    faxed_signatures = []
    for sample in (sample for sample in samples if sample.is_genuine):
        rng = encoding.create_rng(sample.writer, sample.forger_id, sample.path.name)
        groups = detect_signatures(simulate_fax(read_image(sample.path), rng), model)
        faxed_signatures.append(matcher.encode_detection(groups[0].merged))
    expected = matcher.compute_distance_matrix(faxed_signatures)
    assert cheque.references == pytest.approx(expected, abs=1e-6)


def test_images_are_decoded_detected_and_encoded_once(model, synthetic_corpus, monkeypatch):
    call_counts = Counter()

    def count_calls(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *args: call_counts.update([name]) or function(*args)
        )

    count_calls(encoding, "read_image")
    count_calls(encoding, "detect_page")
    count_calls(Matcher, "encode_detection")
    other_detector = copy.copy(model)
    other_detector.manifest = model.manifest.model_copy(update={"least_confidence": 0.01})
    samples, models = discover_writers(synthetic_corpus, "w0"), [model, model, other_detector]
    measurement = measure_distances(samples, models, ["scanned", "fax"])
    candidate_count = sum(
        len(writer.genuine.distances) + len(writer.skilled.distances)
        for by_condition in measurement.distances
        for (writer,) in by_condition.values()
    )
    assert call_counts == {"read_image": 6, "detect_page": 24, "encode_detection": candidate_count}
