import numpy as np
import pytest

from sigray.corpora.samples import discover_samples, read_image
from sigray.corpora.trajectories import read_trajectory, render_trajectory
from sigray.errors import UnreadableError

SVC2004 = b"4\n0 0 1 0\n100 50 2 1\n200 0 3 0\n300 50 4 1\n"
MOBISIG = (
    b"x,y,timestamp,velocityx,velocityy\n0,0,0,0,0\n100,-50,1,2,0\n200,0,2,0,0\n300,-50,3,0,1\n"
)


@pytest.mark.parametrize("content", [SVC2004, MOBISIG, SVC2004.replace(b"\n", b"\r\n")])
def test_both_formats_give_the_same_strokes_with_y_down(content):
    strokes = [stroke.tolist() for stroke in read_trajectory(content)]
    assert strokes == [[[0, 0], [100, -50]], [[200, 0], [300, -50]]]


def test_rendering_draws_nothing_while_the_pen_is_up():
    image = render_trajectory(SVC2004)
    has_ink = (image < 200).any(0)
    assert [bool(has_ink[len(has_ink) * sixth // 6]) for sixth in (1, 3, 5)] == [True, False, True]
    assert np.array_equal(image, render_trajectory(SVC2004))


@pytest.mark.parametrize("content", [b"1\n5 5 1 0\n", b"2\n5 five 1 0\n", b"a,b\n1,2\n"])
def test_invalid_trajectory_is_rejected(content):
    with pytest.raises(UnreadableError):
        read_trajectory(content)


def test_trajectory_files_are_discovered_and_rendered(tmp_path):
    files = {
        "Task1/U3S20.TXT": SVC2004,
        "Task1/U3S21.TXT": SVC2004,
        "USER2/SIGN_FOR_USER2_USER7_1.csv": MOBISIG,
        "ann/genuine/notes.txt": b"not a trajectory",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    samples, _ = discover_samples([tmp_path])
    assert {(sample.corpus, sample.writer, sample.forger_id) for sample in samples} == {
        ("svc2004-task1", "3", ""),
        ("svc2004-task1", "3", "?"),
        ("mobisig", "2", "7"),
    }
    assert all(read_image(sample.path).min() < 200 for sample in samples)
