import pytest

from sigray.errors import UsageError
from sigray.training.settings import Settings, read_settings


def test_overrides_replace_values_from_file_with_bom_and_crlf(tmp_path):
    path = tmp_path / "run.toml"
    path.write_bytes(b"\xef\xbb\xbfepochs = 3\r\nseed = 7\r\nrate = 1e-4")
    settings = read_settings(Settings, str(path), {"steps": "20", "seed": "8"})
    assert settings == Settings(steps=20, seed=8, rate=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch = 3", "no setting 'epoch'. It has: epochs"),
        ("epochs = -1", "epochs cannot be -1"),
        ("rate = inf", "rate cannot be inf"),
        ("epochs = 1\nsteps = 2", "epochs=1 or steps=2, not both"),
        ("epochs: 3", "is not TOML"),
    ],
)
def test_error_names_invalid_setting(tmp_path, text, message):
    (path := tmp_path / "run.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_settings(Settings, str(path), {})


@pytest.mark.parametrize(
    ("epochs", "worker_count", "expected"), [(2, 1, 20), (2, 3, 7), (None, 1, 99)]
)
def test_step_count_divides_epochs_among_workers(epochs, worker_count, expected):
    assert Settings(epochs=epochs).compute_step_count(10, worker_count, default=99) == expected
