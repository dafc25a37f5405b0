import shutil

import pytest
from PIL import Image

from sigray.corpora.samples import discover_samples
from sigray.corpora.splits import Split
from sigray.errors import UsageError


def discover_writer_splits(source):
    return {(sample.writer, sample.split) for sample in discover_samples([source])[0]}


def test_discovery_accepts_any_supported_image_extension(corpus):
    Image.open(png_path := corpus / "w0/genuine/0.png").save(png_path.with_suffix(".GIF"))
    samples, _ = discover_samples([corpus])
    assert png_path.with_suffix(".GIF") in [sample.path for sample in samples]


def test_default_split_is_deterministic_and_per_writer(tmp_path):
    table_path = tmp_path / "list.csv"
    rows = (
        f"{writer}-{index}.png,{writer:03},genuine\n" for writer in range(200) for index in (0, 1)
    )
    table_path.write_text("file,signer,label\n" + "".join(rows))
    writer_splits = discover_writer_splits(table_path)
    assert writer_splits == discover_writer_splits(table_path)
    assert len(writer_splits) == 200
    assert 100 < sum(split is Split.TRAIN for _, split in writer_splits) < 140


def test_nested_split_table_ignores_case_and_leading_zeros(corpus, tmp_path):
    (corpus / "w0").rename(corpus / "007")
    (corpus / "writers.csv").write_text("corpus,writer,role\nMine,7,validation\nmine,W1,test\n")
    assert {("007", Split.VALIDATION), ("w1", Split.TEST)} <= discover_writer_splits(tmp_path)


def test_split_table_that_matches_no_writer_is_rejected(corpus, tmp_path):
    corpus.rename(tmp_path / "renamed")
    with pytest.raises(UsageError, match="lists none of the writers"):
        discover_samples([tmp_path])


def test_renaming_corpus_does_not_change_default_splits(corpus, tmp_path):
    (corpus / "writers.csv").unlink()
    renamed = shutil.copytree(corpus, tmp_path / "renamed")
    assert discover_writer_splits(corpus) == discover_writer_splits(renamed)


def test_directories_with_same_corpus_and_writer_name_are_rejected(corpus, tmp_path):
    shutil.copytree(corpus, tmp_path / "other/mine")
    with pytest.raises(UsageError, match="would count as one signer"):
        discover_samples([tmp_path])


def test_label_table_accepts_windows_spreadsheet_export(corpus):
    text = "File;Signer;Label;Role\r\nw0\\genuine\\0.png;00417;Forged;Validation\r\n;;;\r\n"
    (corpus / "signatures.csv").write_text(text, encoding="utf-8-sig")
    (corpus / "holiday.jpg").touch()
    samples, unlabeled_paths = discover_samples([corpus])
    (listed_sample,) = (sample for sample in samples if sample.writer == "00417")
    assert (listed_sample.path, listed_sample.is_genuine) == (corpus / "w0/genuine/0.png", False)
    assert listed_sample.split is Split.VALIDATION
    assert (len(samples), unlabeled_paths) == (48, [corpus / "holiday.jpg"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.png,x,real,", "genuine or forged"),
        ("a.png,x,genuine,\na.png,y,genuine,", "conflicting labels"),
        ("a.png,x,genuine,train\nb.png,x,genuine,test", "two roles"),
        ("a.png,x,genuine,dev", "train, validation or test"),
    ],
)
def test_invalid_label_table_is_rejected(tmp_path, rows, message):
    (table_path := tmp_path / "list.csv").write_text(f"file,signer,label,role\n{rows}\n")
    with pytest.raises(UsageError, match=message):
        discover_samples([table_path])
