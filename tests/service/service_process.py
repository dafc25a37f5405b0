"""Runs `sigray serve` as a subprocess. As a script, it prints the verdict of one detect request."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2


class ServiceProcess:
    def __init__(self, process, port, data_directory):
        self.process, self.data_directory = process, data_directory
        self.url = f"http://127.0.0.1:{port}"
        assert "Serving model" in (line := process.stdout.readline()), line
        self.api_key = (data_directory / "service/api-key").read_text().strip()
        headers = {"Authorization": f"Bearer {self.api_key}"}
        self.client = httpx2.Client(
            base_url=self.url, headers=headers, timeout=300, trust_env=False
        )


@contextmanager
def start_service(data_directory, port, *options):
    command = [sys.executable, "-m", "sigray", "serve", "--port", str(port), "--replicas", "1"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("SIGRAY_")}
    env["SIGRAY_HOME"] = str(data_directory)
    with subprocess.Popen(
        [*command, *options], env=env, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield ServiceProcess(process, port, data_directory)
        finally:
            process.terminate()
            process.communicate(timeout=300)
    assert process.returncode == 0


if __name__ == "__main__":
    with start_service(Path.home(), 8000) as service:
        files = {"document": Path(sys.argv[1]).read_bytes()}
        print(service.client.post("/v1/detect", files=files).json()["verdict"])
