import hashlib
import socket
from pathlib import Path

import pytest
import yaml

from sigray.errors import ClusterError, UsageError
from sigray.model import SHIPPED_MODEL_DIRECTORY
from sigray.runtime.tracking import start_run
from sigray.service.config import ServiceOptions, resolve_config
from sigray.service.launcher import ListenError, run_service
from tests.service.helpers import create_config, write_modified_model


@pytest.fixture(autouse=True)
def unset_api_key(monkeypatch):
    monkeypatch.delenv("SIGRAY_API_KEY", raising=False)


def test_api_key_is_generated_once_with_owner_only_permissions():
    config = resolve_config(ServiceOptions())
    key_path = config.directory / "api-key"
    assert config.directory.stat().st_mode & 0o777 == 0o700
    assert key_path.stat().st_mode & 0o777 == 0o600
    assert config.api_key_sha256 == hashlib.sha256(key_path.read_bytes().strip()).hexdigest()
    assert resolve_config(ServiceOptions()) == config


def test_short_api_key_is_rejected(monkeypatch):
    monkeypatch.setenv("SIGRAY_API_KEY", "secret")
    with pytest.raises(UsageError, match="SIGRAY_API_KEY must be 16 or more"):
        resolve_config(ServiceOptions())


def test_config_pins_the_model_version_of_an_alias(tmp_path):
    with start_run("trials", "run") as run:
        run.register_model(SHIPPED_MODEL_DIRECTORY, "mine", "live")
    first_config = create_config(tmp_path, model="models:/mine@live")
    with start_run("trials", "run") as run:
        run.register_model(write_modified_model(tmp_path / "modified"), "mine", "live")
    second_config = create_config(tmp_path, model="models:/mine@live")
    shipped_model_id = create_config(tmp_path).create_verifier().model_id
    assert first_config.create_verifier().model_id == shipped_model_id
    assert second_config.create_verifier().model_id != shipped_model_id


def test_multiple_nodes_require_postgresql_and_a_shared_directory(tmp_path):
    sqlite_config = create_config(tmp_path)
    sqlite_config.validate_cluster(1)
    with pytest.raises(ClusterError, match="2 nodes, but an SQLite store is a file on one"):
        sqlite_config.validate_cluster(2)
    postgres_config = sqlite_config.model_copy(update={"store": "postgresql:///sigray"})
    postgres_config.validate_cluster(2)
    for changes in ({"folder": None}, {"directory": tmp_path}):
        with pytest.raises(ClusterError, match="shared storage"):
            postgres_config.model_copy(update=changes).validate_cluster(2)


def test_port_in_use_is_rejected_despite_reuse_port():
    with (
        socket.create_server(("127.0.0.1", 0), reuse_port=True) as listener,
        pytest.raises(ListenError, match="already in use"),
    ):
        run_service(ServiceOptions(), *listener.getsockname(), 1, print)


@pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20")
def test_serve_config_is_valid_and_matches_the_deployment():
    from ray.serve.schema import ServeDeploySchema

    from sigray.service.deployment import AUTOSCALING_CONFIG, PROXY_ENVIRONMENT

    text = (Path(__file__).parents[2] / "serve/config.yaml").read_text()
    serve_config = ServeDeploySchema.model_validate(yaml.safe_load(text))
    assert serve_config.http_options.host == "127.0.0.1"
    assert serve_config.controller_options.runtime_env == {"env_vars": PROXY_ENVIRONMENT}
    [application] = serve_config.applications
    assert ServiceOptions(**application.args).model == "shipped"
    assert AUTOSCALING_CONFIG.items() <= application.deployments[0].autoscaling_config.items()
