import json
import sys

from tests.isolation import run_isolated

CLIENT_SCRIPT = """
import json, subprocess, sys, urllib.request
command = [sys.executable, "-m", "sigray", "runs"]
server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
base_url = server.stdout.readline().split()[-1].partition("#")[0]
url = base_url + "api/2.0/mlflow/experiments/get?experiment_id=1"
with urllib.request.urlopen(url) as response:
    print(response.read().decode())
server.terminate()
server.wait()
"""


def test_ui_listens_on_loopback_and_stops_with_the_command():
    # `run_isolated` returns only after every process has exited.
    result = run_isolated([sys.executable, "-c", CLIENT_SCRIPT], {"BROWSER": "true"})
    assert json.loads(result.stdout)["experiment"]["name"] == "sigray", result.stderr
    assert (result.contacted_addresses, result.listening_addresses) == ([], [])
