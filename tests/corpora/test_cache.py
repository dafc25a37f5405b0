import shutil

import numpy as np
import pytest
from PIL import Image

from sigray.corpora.cache import Transform, preprocess_dataset
from sigray.corpora.duplicates import DuplicateKind
from sigray.corpora.samples import discover_samples
from sigray.corpora.splits import Split
from sigray.corpora.summary import summarize_dataset
from sigray.errors import ClusterError, NoSignatureError


def reject_blank_image(image):
    if image.min() == 255:
        raise NoSignatureError("The image is blank.")
    return image[:2]


REJECT_BLANK = Transform("reject-blank", reject_blank_image)


def preprocess_directory(directory, tmp_path, transform=REJECT_BLANK, **options):
    samples, _ = discover_samples([directory])
    return preprocess_dataset(samples, transform, tmp_path / "cache", **options)


def test_duplicate_and_unusable_files_are_skipped_and_reported(corpus, tmp_path, save_image):
    Image.open(corpus / "w0/genuine/0.png").save(corpus / "w0/genuine/repeat.bmp")
    shutil.copy(corpus / "w6/genuine/0.png", corpus / "w1/genuine/leak.png")
    shutil.copy(corpus / "w2/genuine/0.png", corpus / "w2/forged/conflict.png")
    (corpus / "w3/genuine/corrupt.png").write_text("not an image")
    save_image(corpus / "w3/genuine/blank.png", np.full((80, 200), 255, np.uint8))
    dataset = preprocess_directory(corpus, tmp_path)
    skipped_names = {
        reason: sorted(sample.path.name for sample in samples)
        for reason, samples in dataset.skipped.items()
    }
    assert skipped_names == {
        DuplicateKind.REPEAT: ["repeat.bmp"],
        DuplicateKind.SPLIT_LEAK: ["leak.png"],
        DuplicateKind.LABEL_CONFLICT: ["0.png", "conflict.png"],
        "unreadable": ["corrupt.png"],
        "blank": ["blank.png"],
    }
    counts_line, *skipped_lines = summarize_dataset(dataset)
    assert counts_line == "mine: 31 genuine and 16 forged; writers: 4 train, 2 validation, 2 test"
    assert f"Skipped 1 (blank): {corpus}/w3/genuine/blank.png" in skipped_lines
    with_repeats = preprocess_directory(corpus, tmp_path, keep_duplicates=True)
    assert dataset.skipped.keys() - with_repeats.skipped.keys() == {DuplicateKind.REPEAT}


def test_cache_key_depends_on_content_and_transform_key(corpus, tmp_path, save_image):
    def preprocess_and_count_calls(directory, key):
        calls = []
        transform = Transform(key, lambda image: calls.append(1) or image[:2])
        return preprocess_directory(directory, tmp_path, transform), len(calls)

    original, call_count = preprocess_and_count_calls(corpus, "a")
    assert call_count == 36  # Images of the test split are not transformed.
    moved_corpus = shutil.copytree(corpus, tmp_path / "moved/mine")
    moved, call_count = preprocess_and_count_calls(moved_corpus, "a")
    assert (moved.compute_fingerprint(), call_count) == (original.compute_fingerprint(), 0)
    assert preprocess_and_count_calls(corpus, "b")[1] == 36
    save_image(changed_path := moved_corpus / "w0/genuine/0.png", np.full((80, 200), 7, np.uint8))
    changed, call_count = preprocess_and_count_calls(moved_corpus, "a")
    assert call_count == 6
    assert changed.compute_fingerprint() != original.compute_fingerprint()
    arrays = {sample.path: array for sample, array in changed.load_arrays(Split.TRAIN)}
    assert arrays[changed_path].tolist() == [[7] * 200] * 2


def test_file_missing_only_on_worker_raises_cluster_error(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("sigray.corpora.cache._read_if_exists", lambda path: None)
    with pytest.raises(ClusterError, match="A node cannot access"):
        preprocess_directory(corpus, tmp_path)


@pytest.mark.parametrize("name", ["writers.csv", "w0/genuine/0.png"])
def test_inaccessible_file_is_not_treated_as_missing(corpus, tmp_path, name):
    (corpus / name).unlink()
    (corpus / name).symlink_to(corpus / name)
    with pytest.raises(OSError, match=name):
        preprocess_directory(corpus, tmp_path)
