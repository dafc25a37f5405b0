import json
from pathlib import Path

from benchmarks.speed.__main__ import main
from benchmarks.speed.targets import iter_targets
from benchmarks.speed.timing import time_interleaved
from sigray.runtime.config import resolve_store_url


def test_time_interleaved_alternates_functions_and_passes_each_input_once():
    calls = []
    functions = {name: lambda index, name=name: calls.append((name, index)) for name in "ab"}
    assert time_interleaved(functions, range(9)).keys() == {"a", "b"}
    assert "".join(name for name, _ in calls) == "a" * 7 + "b" * 7 + "aabb"
    assert len(set(calls)) == 18


def test_target_is_met_only_within_its_bound():
    def check_targets(crop_time, page_time):
        crop_times = {"xception": {"mean": 80}, "verify": {"mean": crop_time}}
        page_times = {"xception": {"mean": 80}, "verify": {"mean": page_time}}
        targets = iter_targets({"calls": {"crop": crop_times, "page": page_times}})
        return [(target.value, target.is_met) for target in targets]

    assert check_targets(20, 100) == [(4, True), (1.25, False)]
    assert check_targets(25, 40) == [(3.2, False), (0.5, True)]


def test_section_saves_metrics_without_creating_the_default_store(tmp_path):
    page_path = tmp_path / "page.md"
    main(f"store --scale 0.001 --seed 1 --figures {tmp_path} --page {page_path}".split())
    assert json.loads((tmp_path / "store.json").read_bytes())["signers"] == {"few": 1, "many": 20}
    assert not page_path.exists() and not Path(resolve_store_url(None)).exists()


def test_performance_page_matches_saved_metrics(tmp_path):
    main(["--page-only", "--page", str(tmp_path / "page.md")])
    committed_page = Path(__file__).parents[1] / "docs/performance.md"
    assert (tmp_path / "page.md").read_text("utf-8") == committed_page.read_text("utf-8")
