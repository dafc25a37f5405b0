import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from benchmarks.copy_edits import COPY_EDITS
from sigray.batch import execution, run_batch
from sigray.corpora.conditions import simulate_fax
from sigray.corpora.synthetic import SyntheticWriter, render_cheque, render_letter
from sigray.imaging import rescale
from sigray.model import Model
from tests.batch.results import read_rows
from tests.verification.scans import render_altered_cheque, simulate_rescan

WRITER = SyntheticWriter(1)
"""Enrolled as the signer "one"."""


@pytest.fixture
def find_copy_rows(tmp_path, enrolled_verifier):
    """A function that runs a batch on `tmp_path / "in"` and returns its copies' rows by name."""

    def run_and_filter(**options):
        directories = tmp_path / "in", tmp_path / "out"
        run_batch(*directories, enrolled_verifier, signer_from_folder=True, **options)
        return {row["document"]: row for row in read_rows(tmp_path / "out") if row["copy_of"]}

    return run_and_filter


def test_shared_signature_marks_both_documents(find_copy_rows, tmp_path, save_image):
    directory = tmp_path / "in/one"
    for attempt in range(10, 16):
        save_image(directory / f"{attempt}.png", WRITER.sign(attempt))
    save_image(directory / "faxed.png", simulate_fax(WRITER.sign(10), np.random.default_rng(0)))
    Image.fromarray(rescale(WRITER.sign(11), 0.8)).save(directory / "small.jpg", quality=40)
    save_image(directory / "cheque.png", render_cheque(WRITER.sign(12), 1))
    for name in ("11", "13"):
        shutil.copy(directory / f"{name}.png", directory / f"same-as-{name}.png")
    rows = find_copy_rows()
    pairs = [("10.png", "faxed.png"), ("11.png", "small.jpg"), ("12.png", "cheque.png")]
    pairs += [(copy, source) for source, copy in pairs] + [("same-as-11.png", "small.jpg")]
    expected_sources = {f"one/{name}": f"one/{source}" for name, source in pairs}
    assert {name: row["copy_of"] for name, row in rows.items()} == expected_sources
    for row in rows.values():
        assert (row["verdict"], row["reason"]) == ("review", "copy")
        assert row["copy_of"] in row["message"]


def test_bent_copies_are_found_among_signatures_of_one_writer(find_copy_rows, tmp_path, save_image):
    directory, rng = tmp_path / "in/one", np.random.default_rng(0)
    for attempt in range(10, 20):
        save_image(directory / f"{attempt}.png", WRITER.sign(attempt))
    expected_sources = {}
    for attempt, name in enumerate(["perspective", "wobble", "gap", "curl"], 10):
        save_image(directory / f"{name}.png", COPY_EDITS[name](WRITER.sign(attempt), rng))
        copy, source = f"one/{name}.png", f"one/{attempt}.png"
        expected_sources |= {copy: source, source: copy}
    assert {name: row["copy_of"] for name, row in find_copy_rows().items()} == expected_sources


def test_repeated_forgery_stays_suspect_and_names_source(find_copy_rows, tmp_path, save_image):
    for name in ("a.png", "b.tif"):
        save_image(tmp_path / "in/one" / name, SyntheticWriter(4).sign(0))
    actual = [(row["verdict"], row["copy_of"]) for row in find_copy_rows().values()]
    assert actual == [("suspect", "one/b.tif"), ("suspect", "one/a.png")]


def test_copies_are_found_regardless_of_claims(find_copy_rows, tmp_path, save_image):
    directory = tmp_path / "in"
    for attempt, name in enumerate(["one/a.png", "one/b.png", "c.png"], 10):
        save_image(directory / name, WRITER.sign(attempt))
    for attempt, name in enumerate(["two/a.png", "b.png", "d.png"], 10):
        save_image(directory / name, rescale(WRITER.sign(attempt), 0.8))
    save_image(directory / "distinct.png", WRITER.sign(13))
    rows = find_copy_rows()
    actual = {name: (row["verdict"], row["reason"], row["copy_of"]) for name, row in rows.items()}
    assert actual == {
        "one/a.png": ("review", "copy", "two/a.png"),
        "two/a.png": ("suspect", "mismatch", "one/a.png"),
        "one/b.png": ("review", "copy", "b.png"),
        "b.png": ("signed", "copy", "one/b.png"),
        "c.png": ("signed", "copy", "d.png"),
        "d.png": ("signed", "copy", "c.png"),
    }
    assert len(list(tmp_path.glob("out/report-files/*-signature.jpg"))) == len(rows)


def test_copied_unclaimed_signature_marks_document(find_copy_rows, tmp_path, save_image):
    cosignature = SyntheticWriter(2).sign(10)
    save_image(tmp_path / "in/two/source.png", cosignature)
    save_image(tmp_path / "in/one/letter.png", render_letter([WRITER.sign(10), cosignature], 6))
    rows = find_copy_rows()
    assert {name: row["copy_of"] for name, row in rows.items()} == {
        "one/letter.png": "two/source.png",
        "two/source.png": "one/letter.png",
    }
    assert "A signature on page 1 is also on two/source.png." in rows["one/letter.png"]["message"]


def test_rescans_are_not_copies_and_do_not_mask_copies(find_copy_rows, tmp_path, save_image):
    directory, rng = tmp_path / "in/one", np.random.default_rng(0)
    original = render_cheque(WRITER.sign(10), 1).pixels
    for index in range(3):
        save_image(directory / f"original-{index}.jpg", simulate_rescan(original, rng))
    assert not find_copy_rows()
    altered = render_altered_cheque(WRITER.sign(10), 1)
    for index in range(3):
        save_image(directory / f"altered-{index}.jpg", simulate_rescan(altered, rng))
    source_prefixes = [row["copy_of"].partition("-")[0] for row in find_copy_rows().values()]
    assert source_prefixes == ["one/original"] * 3 + ["one/altered"] * 3


def test_signed_page_in_different_documents_is_copy(find_copy_rows, tmp_path, save_image):
    signed_page = render_cheque(WRITER.sign(10), 1)
    for name, seed in ("a", 2), ("b", 3):
        save_image(tmp_path / f"in/one/{name}.tif", render_cheque(None, seed), signed_page)
    assert len(find_copy_rows()) == 2


def test_resumed_batch_clears_copy_whose_source_was_deleted(find_copy_rows, tmp_path, save_image):
    save_image(tmp_path / "in/one/a.png", WRITER.sign(10))
    source_path = save_image(tmp_path / "in/one/b.tif", WRITER.sign(10))
    completed_counts = []

    def interrupt_after_first_copy(completed, total):
        completed_counts.append(completed)
        if completed_counts == [0, 1, 2, 2]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        find_copy_rows(progress=interrupt_after_first_copy)
    source_path.unlink()
    assert not find_copy_rows()


@pytest.fixture
def run_after_copy_search(monkeypatch):
    """A function that registers a callback to run between the copy search and the next stage."""
    find_copy_sources = execution.find_copy_sources

    def register_callback(callback):
        def search_and_call(*arguments):
            copy_sources = find_copy_sources(*arguments)
            callback()
            return copy_sources

        monkeypatch.setattr(execution, "find_copy_sources", search_and_call)

    return register_callback


def test_document_with_copy_is_analyzed_once(
    find_copy_rows, run_after_copy_search, tmp_path, save_image, monkeypatch
):
    for seed in (1, 2):
        pages = render_letter([WRITER.sign(10)], seed), render_letter([], seed + 2)
        save_image(tmp_path / f"in/one/{seed}.tif", *pages)
    run_graph, graph_counts = Model.run_graph, [Counter()]

    def count_graph_runs(model, name, *arguments, **options):
        graph_counts[-1][name] += 1
        return run_graph(model, name, *arguments, **options)

    monkeypatch.setattr(Model, "run_graph", count_graph_runs)
    run_after_copy_search(lambda: graph_counts.append(Counter()))
    assert [row["reason"] for row in find_copy_rows().values()] == ["copy", "copy"]
    before_search, after_search = graph_counts
    assert {"finder", "encoder", "scorer"} <= before_search.keys()
    assert not {"finder", "encoder", "scorer"} & after_search.keys()
    assert len(list(tmp_path.glob("out/report-files/*-signature.jpg"))) == 2


@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_copy_changed_after_analysis_keeps_verdict_without_images(
    find_copy_rows, run_after_copy_search, tmp_path, save_image, change
):
    save_image(tmp_path / "in/one/a.png", WRITER.sign(10))
    path = save_image(tmp_path / "in/one/b.tif", WRITER.sign(10))
    changes = {"deleted": path.unlink, "replaced": lambda: save_image(path, WRITER.sign(11))}
    run_after_copy_search(changes[change])
    assert [row["reason"] for row in find_copy_rows().values()] == ["copy", "copy"]
    assert len(list(tmp_path.glob("out/report-files/*-signature.jpg"))) == 1
