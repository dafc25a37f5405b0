import pytest

from tests.service.helpers import create_config, get_json, make_reference_fields, start_replica


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return create_config(tmp_path_factory.mktemp("service"))


@pytest.fixture(scope="module")
def client(config):
    """A client of an in-process replica on which the signer "one" is enrolled."""
    with start_replica(config) as client:
        get_json(client.post("/v1/signers/one/references", files=make_reference_fields(1)))
        yield client
