import io
import re
import sys

import pytest

from sigray.cli import progress


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


def test_progress_without_terminal_logs_one_line_per_interval(capsys, monkeypatch):
    with progress.show_progress_bar("Verifying") as report_progress:
        for completed in range(8):
            monkeypatch.setattr(progress, "monotonic", lambda completed=completed: 25 * completed)
            report_progress(completed, 1000)
    expected_stderr = (
        "sigray: Verifying: 4 of 1,000, about 415 min left\n"
        "sigray: Verifying: 7 of 1,000, about 414 min left\n"
    )
    assert capsys.readouterr() == ("", expected_stderr)


@pytest.mark.parametrize(("completed", "pattern"), [(3, r"Verifying .*3/10"), (10, "Working")])
def test_progress_on_terminal_shows_bar_until_complete(monkeypatch, completed, pattern):
    monkeypatch.setattr(sys, "stderr", terminal := FakeTerminal())
    monkeypatch.setenv("TERM", "xterm")
    with progress.show_progress_bar("Verifying") as report_progress:
        report_progress(completed, 10)
    last_frame = terminal.getvalue().strip("\r\n").split("\r\x1b[2K")[-1]
    assert re.match(pattern, last_frame)


def test_interrupt_prints_resume_hint(run_cli, monkeypatch):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("sigray.batch.run_batch", raise_interrupt)
    exit_code, _, stderr = run_cli("batch", "scans", "--out", "results")
    assert exit_code == 130 and "Run the same command again" in stderr
