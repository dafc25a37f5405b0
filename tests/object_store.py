"""An S3-compatible server on loopback."""

from contextlib import contextmanager

import boto3
from cloudpathlib import S3Client
from moto.moto_server.werkzeug_app import DomainDispatcherApplication
from moto.server import ThreadedMotoServer
from werkzeug import Request, Response

from sigray.runtime.overrides import override_environment, patch_attribute


@contextmanager
def run_object_store(bucket):
    """Yield the URI of a new bucket, with this process and its children configured to use it."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    environment = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
    }
    try:
        # cloudpathlib caches its default client, and with it the endpoint of an earlier server.
        with override_environment(environment), patch_attribute(S3Client, "_default_client", None):
            boto3.Session().client("s3").create_bucket(Bucket=bucket)
            yield f"s3://{bucket}"
    finally:
        server.stop()


@contextmanager
def inject_errors(status, should_fail, code=None):
    """Respond with `status` to each `werkzeug.Request` for which `should_fail` returns True."""
    dispatch_request = DomainDispatcherApplication.__call__
    code = code or {403: "AccessDenied", 503: "ServiceUnavailable"}[status]
    body = f"<Error><Code>{code}</Code><Message>Injected {status}</Message></Error>"

    def handle_request(application, environ, start_response):
        if should_fail(Request(environ, shallow=True)):
            return Response(body, status)(environ, start_response)
        return dispatch_request(application, environ, start_response)

    with patch_attribute(DomainDispatcherApplication, "__call__", handle_request):
        yield
