"""Running a command in a network namespace with no route out, and tracing its socket calls.

strace occasionally exits with a ptrace error when a traced process is killed while it receives a
signal, and the command dies with it. Such a run says nothing about the command, so it raises
TracerError, on which pytest reruns the test with new fixtures (`--only-rerun` in pyproject.toml).
"""

import functools
import ipaddress
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.programs import skip_or_fail

LAN_ADDRESS = "192.168.77.2"

# The PID namespace hides other Ray instances, and ensures that no process outlives a timeout.
UNSHARE_COMMAND = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]

# In these scripts, $0 is a temporary directory and "$@" is the command to run next.
# Both ends of the veth pair are inside the namespace, so the default route drops every packet. DNS
# queries go to the namespace's own address instead of a daemon outside it, so they are traced.
NETWORK_SCRIPT = f"""
set -e
ip link set lo up
ip link add lan type veth peer name sink
ip address add {LAN_ADDRESS}/24 dev lan
ip link set sink up
ip link set lan up
ip route add default via 192.168.77.1
echo 'nameserver {LAN_ADDRESS}' > "$0/resolv.conf"
printf 'passwd: files\\ngroup: files\\nhosts: files dns\\n' > "$0/nsswitch.conf"
for name in resolv.conf nsswitch.conf; do
    if [ -e /etc/$name ]; then mount --bind "$0/$name" /etc/$name; fi
done
if [ -d /run/nscd ]; then mount -t tmpfs none /run/nscd; fi
"""
# strace stops a thread at every system call until the thread has made a traced one. Every thread
# calls set_robust_list first, so tracing it enables the fast path at once.
TRACER_SCRIPT = """
exec strace -ff --seccomp-bpf -qq -y -s 8 -o "$0/trace" -e signal=none \\
    -e trace=set_robust_list,socket,bind,listen,connect,sendto,sendmsg,sendmmsg \\
    -- "$@" 3>&2 2>"$0/tracer.log"
"""
# This script always succeeds, so a nonzero exit status can come only from the setup or the tracer.
COMMAND_SCRIPT = 'exec 2>&3 3>&-; "$@"; echo $? > "$0/returncode"'

# Variables that disable a library's telemetry (as CI markers do) or hide its real destination.
CLEARED_VARIABLE_PATTERN = re.compile(
    r"(RAY|ORT|_?MLFLOW|HF|PYTEST|GITHUB|GITLAB|JENKINS|CODEBUILD|BITBUCKET|RUNBOT)_.*"
    r"|.*TELEMETRY.*|CI|CIRCLECI|TRAVIS|BUILDKITE|TF_BUILD|TEAMCITY_VERSION|DO_NOT_TRACK"
    r"|CLOUD_RUN_EXECUTION|AWS_EC2_METADATA_DISABLED|GLOO_SOCKET_IFNAME|.*_PROXY",
    re.IGNORECASE,
)

SOCKET_PATTERN = re.compile(r"(?m)^socket\(AF_(INET6?), SOCK_([A-Z]+).* = \d+<socket:\[(\d+)\]>")
CALL_PATTERN = re.compile(r"(?m)^(\w+)\(\d+<socket:\[(\d+)\]>(.*)")
ADDRESS_PATTERN = re.compile(r'sin6?_port=htons\((\d+)\)[^}]*?(?:inet_addr\(|AF_INET6, )"([^"]+)"')


class TracerError(Exception):
    """strace or the namespace setup failed, so the command's result and trace are incomplete."""


@dataclass(frozen=True)
class IsolatedResult:
    """The output and network activity of a command.

    The addresses are sorted `host:port` strings with the requested port, or None without tracing.

    Attributes:
        contacted_addresses: All DNS and non-loopback destinations, reachable or not.
        listening_addresses: All non-loopback addresses listened on, including wildcards.
    """

    returncode: int
    stdout: str
    stderr: str
    contacted_addresses: list[str] | None = None
    listening_addresses: list[str] | None = None


def run_isolated(argv, env=None, timeout=600, trace=True):
    """Run `argv` with an empty HOME, and return an IsolatedResult once all its descendants exit.

    Args:
        argv: The command and its arguments.
        env: Variables to add after those that match CLEARED_VARIABLE_PATTERN are removed.
        timeout: The timeout in seconds.
        trace: If False, strace is not used, and descendants are killed when the command exits.

    Raises:
        subprocess.TimeoutExpired: If a process is still running after `timeout`.
        TracerError: If the tracer fails.
    """
    if reason := _find_missing_prerequisite():
        skip_or_fail(reason)
    return _run_in_namespace(argv, env or {}, timeout, trace)


@functools.cache
def _find_missing_prerequisite():
    for tool in ("unshare", "ip", "mount", "strace"):
        if not shutil.which(tool, path=_get_search_path()):
            return f"network isolation needs {tool}, which is not installed"
    try:
        _run_in_namespace(["true"], {}, timeout=60, trace=True)
    except TracerError as error:
        return f"cannot trace in a network namespace here: {error}"
    return None


def _get_search_path():
    return os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])


def _run_in_namespace(argv, env, timeout, trace):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (home := directory / "home").mkdir()
        (tracer_log := directory / "tracer.log").touch()
        inherited = {
            variable: value
            for variable, value in os.environ.items()
            if not CLEARED_VARIABLE_PATTERN.fullmatch(variable)
        }
        setup_script = NETWORK_SCRIPT + (TRACER_SCRIPT if trace else 'exec "$@" 3>&2')
        command = ["sh", "-c", COMMAND_SCRIPT, directory, *argv]
        process = subprocess.run(
            [*UNSHARE_COMMAND, "sh", "-c", setup_script, directory, *command],
            env=inherited | {"HOME": str(home), "PATH": _get_search_path()} | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        returncode_path = directory / "returncode"
        if (log := tracer_log.read_text()) or process.returncode or not returncode_path.exists():
            raise TracerError(f"exit status {process.returncode}: {log or process.stderr}".strip())
        trace_text = "\n".join(path.read_text() for path in directory.glob("trace.*"))
        addresses = _parse_trace(trace_text) if trace else ()
        returncode = int(returncode_path.read_text())
    return IsolatedResult(returncode, process.stdout, process.stderr, *addresses)


def _parse_trace(trace):
    """Return the contacted addresses and the listening addresses in strace's output."""
    sockets = {inode: (family, kind) for family, kind, inode in SOCKET_PATTERN.findall(trace)}
    contacted, bound_addresses, listening_inodes = set(), {}, set()
    for call, inode, arguments in CALL_PATTERN.findall(trace):
        matches = ADDRESS_PATTERN.findall(arguments)
        addresses = [(_parse_host(host), int(port)) for port, host in matches]
        if call not in ("bind", "listen"):
            contacted.update(addresses)
        elif inode in sockets and arguments.endswith("= 0"):
            if call == "bind":
                bound_addresses[inode] = addresses[0]
            # A datagram socket receives once bound. A stream socket may bind only to find a port.
            if call == "listen" or sockets[inode][1] != "STREAM":
                listening_inodes.add(inode)
    wildcards = {"INET": (_parse_host("0.0.0.0"), 0), "INET6": (_parse_host("::"), 0)}
    listening = {
        bound_addresses.get(inode, wildcards[sockets[inode][0]]) for inode in listening_inodes
    }
    return (
        sorted(
            _format_address(host, port)
            for host, port in contacted
            if port == 53 or not host.is_loopback
        ),
        sorted(_format_address(host, port) for host, port in listening if not host.is_loopback),
    )


def _parse_host(text):
    host = ipaddress.ip_address(text)
    return getattr(host, "ipv4_mapped", None) or host


def _format_address(host, port):
    return f"{host}:{port}" if host.version == 4 else f"[{host}]:{port}"
