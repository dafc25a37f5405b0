"""A temporary PostgreSQL server on loopback, for tests."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.programs import require_program

PASSWORD = "hunter2"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class PostgresServer:
    def __init__(self, directory):
        debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        self._pg_ctl = require_program(str(debian_paths[-1]) if debian_paths else "pg_ctl")
        self._directory, self._port = directory, find_free_port()
        self._user = "nobody" if os.getuid() == 0 else None  # PostgreSQL does not run as root.
        (directory / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(directory, self._user)
        self._run_pg_ctl("init", "-o", "-U sigray -A md5 --pwfile password -E UTF8 --no-locale -N")

    def start(self):
        self._run_pg_ctl("start", "-o", f"-h 127.0.0.1 -p {self._port} -k '' -F")

    def stop(self):
        self._run_pg_ctl("stop")

    def create_database(self):
        """Create an empty database and return its URL."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._build_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._build_url(name)

    def _run_pg_ctl(self, *arguments):
        command = [self._pg_ctl, "-D", "data", "-l", "log", "-s", "-t", "300", *arguments]
        subprocess.run(command, check=True, cwd=self._directory, user=self._user)

    def _build_url(self, database_name):
        return f"postgresql://sigray:{PASSWORD}@127.0.0.1:{self._port}/{database_name}"


@contextmanager
def run_postgres_server():
    with tempfile.TemporaryDirectory() as directory:
        server = PostgresServer(Path(directory))
        server.start()
        try:
            yield server
        finally:
            server.stop()
