import pytest
from mlflow import MlflowClient

from sigray.errors import TrackingError
from sigray.model import Model
from sigray.runtime.tracking import get_tracking_uri, start_run


def test_runs_resume_nest_and_register_models(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyboardInterrupt), start_run("trials", "first", "abc") as interrupted_run:
        raise KeyboardInterrupt
    client = MlflowClient(get_tracking_uri())
    assert client.get_run(interrupted_run.id).info.status == "KILLED"
    with start_run("trials", "first", "abc") as run:
        with start_run("trials", "stage", "stage", run) as child_run:
            child_run.log_metrics({"Tom's (new)/loss": 0.5}, step=3)
        assert [run.register_model(model.directory, "mine", "best") for _ in range(2)] == ["1", "2"]
    with start_run("trials", "first", "abc") as new_run:
        assert interrupted_run == run != new_run
    assert client.get_parent_run(child_run.id).info.run_id == run.id
    assert client.get_run(child_run.id).data.metrics == {"Tom_s _new_/loss": 0.5}

    for uri in ("models:/mine@best", "models:/mine/1", f"runs:/{run.id}/model"):
        downloaded_model = Model(uri)
        downloaded_model.validate_files()
        assert downloaded_model.manifest == model.manifest
    assert len(list(downloaded_model.directory.parent.iterdir())) == 1
    with pytest.raises(TrackingError, match="absent"):
        Model("models:/mine@absent")
    assert list(tmp_path.iterdir()) == []
