import os
import shutil
import subprocess
import sys

import pytest

from tests import isolation
from tests.isolation import LAN_ADDRESS, TracerError, run_isolated


def run_python(code, **options):
    return run_isolated([sys.executable, "-c", f"import os, socket\n{code}"], **options)


def test_wildcard_listener_and_connection_are_reported():
    result = run_python(
        "server = socket.create_server(('0.0.0.0', 4000))\n"
        f"socket.create_connection(('{LAN_ADDRESS}', 4000))"
    )
    assert result.returncode == 0, result.stderr
    assert result.listening_addresses == ["0.0.0.0:4000"]
    assert result.contacted_addresses == [f"{LAN_ADDRESS}:4000"]


def test_datagrams_ipv6_and_unbound_listeners_are_reported():
    result = run_python(
        "udp = socket.socket(type=socket.SOCK_DGRAM)\n"
        f"udp.bind(('{LAN_ADDRESS}', 4000))\n"
        f"udp.sendto(b'x', ('{LAN_ADDRESS}', 4001))\n"
        f"udp.sendmsg([b'x'], [], 0, ('{LAN_ADDRESS}', 4002))\n"
        "socket.create_server(('::', 4003), family=socket.AF_INET6)\n"
        "socket.socket().listen()"
    )
    assert result.returncode == 0, result.stderr
    assert result.listening_addresses == ["0.0.0.0:0", f"{LAN_ADDRESS}:4000", "[::]:4003"]
    assert result.contacted_addresses == [f"{LAN_ADDRESS}:4001", f"{LAN_ADDRESS}:4002"]


def test_dns_query_is_reported():
    assert run_python("socket.getaddrinfo('sigray.invalid', 80)").contacted_addresses == [
        f"{LAN_ADDRESS}:53"
    ]


def test_loopback_and_bind_without_listen_are_not_reported():
    result = run_python(
        "server = socket.create_server(('127.0.0.1', 4000))\n"
        "socket.create_connection(('127.0.0.1', 4000))\n"
        "socket.socket().bind(('', 0))\n"
        "raise SystemExit(3)"
    )
    assert (result.returncode, result.contacted_addresses, result.listening_addresses) == (
        3,
        [],
        [],
    )


def test_telemetry_and_ci_variables_are_cleared(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    names = run_python("print(*os.environ)", env={"RAY_EXPLICIT": "1"}).stdout.split()
    assert "RAY_EXPLICIT" in names
    assert not {"CI", "ORT_DISABLE_TELEMETRY", "PYTEST_CURRENT_TEST"} & set(names)


def test_orphan_process_causes_a_timeout():
    with pytest.raises(subprocess.TimeoutExpired):
        run_isolated(["sh", "-c", "sleep 60 &"], timeout=1)


@pytest.mark.parametrize(
    ("ci", "expected"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)]
)
def test_missing_prerequisite_skips_locally_and_fails_in_ci(monkeypatch, ci, expected):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr(isolation, "_find_missing_prerequisite", lambda: "no strace")
    with pytest.raises(expected, match="no strace"):
        run_isolated(["true"])


def install_fake_strace(directory, script):
    """Return an environment in which `strace` runs `script`, with the real one in $STRACE."""
    (directory / "strace").write_text(f"#!/bin/sh\n{script}\n")
    (directory / "strace").chmod(0o755)
    search_path = isolation._get_search_path()
    real_strace = shutil.which("strace", path=search_path) or ""
    return {"PATH": f"{directory}{os.pathsep}{search_path}", "STRACE": real_strace}


PTRACE_FAILURE = "echo 'strace: ptrace(PTRACE_LISTEN): Input/output error' >&2; exit 1"


@pytest.mark.parametrize(
    "script",
    [PTRACE_FAILURE, "exit 0", '"$STRACE" "$@"; exit 137', '"$STRACE" "$@"; echo warning >&2'],
    ids=["ptrace error", "command not run", "killed after the command", "diagnostic"],
)
def test_tracer_fault_raises_instead_of_returning_an_incomplete_trace(tmp_path, script):
    with pytest.raises(TracerError):
        run_isolated(["true"], install_fake_strace(tmp_path, script))


def test_command_failure_is_not_a_tracer_fault():
    result = run_isolated(["sh", "-c", "echo 'strace: error' >&2; exit 1"])
    assert (result.returncode, result.stderr) == (1, "strace: error\n")


def test_untraced_run_reports_no_addresses(tmp_path):
    result = run_isolated(
        ["echo", "ok"], install_fake_strace(tmp_path, PTRACE_FAILURE), trace=False
    )
    assert (result.returncode, result.stdout) == (0, "ok\n")
    assert result.contacted_addresses is result.listening_addresses is None


RERUN_TESTS = """
from tests.isolation import TracerError

attempts = []


def test_transient_tracer_fault(tmp_path):
    (tmp_path / "output").mkdir()
    attempts.append(tmp_path)
    if len(attempts) == 1:
        raise TracerError


def test_persistent_tracer_fault():
    raise TracerError


def test_ordinary_failure():
    assert False
"""


def test_pytest_reruns_only_tracer_faults(tmp_path, pytestconfig):
    (test_file := tmp_path / "test_reruns.py").write_text(RERUN_TESTS)
    options = [
        "-c",
        pytestconfig.inipath,
        "--basetemp",
        tmp_path / "temp",
        "-p",
        "no:cacheprovider",
    ]
    command = [sys.executable, "-m", "pytest", *options, test_file]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert "2 failed, 1 passed, 3 rerun" in output
