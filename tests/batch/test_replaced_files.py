import shutil

from sigray.batch import run_batch
from sigray.corpora.synthetic import SyntheticWriter, render_letter
from tests.batch.results import read_rows


def test_file_replaced_by_its_copy_source_keeps_copy_mark(verifier, tmp_path, save_image):
    signature = SyntheticWriter(1).sign(10)
    paths = [
        save_image(tmp_path / f"in/{seed}.png", render_letter([signature], seed)) for seed in (1, 2)
    ]

    def replace_after_analysis(completed_count, total_count):
        if completed_count == total_count:
            shutil.copy(*paths)

    run_batch(tmp_path / "in", tmp_path / "out", verifier, progress=replace_after_analysis)
    assert [row["copy_of"] for row in read_rows(tmp_path / "out")] == ["2.png", "1.png"]
