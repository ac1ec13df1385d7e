"""A real S3 server, SeaweedFS, on loopback."""

import subprocess
from contextlib import contextmanager, suppress

import pytest

from mnnstudy.errors import UnreachableError
from mnnstudy.store import bucket
from tests.support import free_port, wait_for


@contextmanager
def s3_server(folder):
    """Yields a bucket's address, with this process's environment pointed at the server."""
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += ["-master.peers=none", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += ["-volume.max=0", "-master.volumeSizeLimitMB=64"]
    for part, port in ports.items():
        command += [f"-{part}.port={port}", f"-{part}.port.grpc={free_port()}"]

    def is_up():
        with suppress(UnreachableError, FileNotFoundError):
            return not bucket.BucketPath.of("s3://test/up").save("up")
        return False

    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports['s3']}")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-secret")
        patch.setenv("MNNSTUDY_CACHE", str(folder / "cache"))
        patch.setenv("no_proxy", "127.0.0.1")
        bucket._client.cache_clear()
        server = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_for(is_up, seconds=60, pause=0.2)
            yield "s3://test"
        finally:
            server.kill()
            server.wait()
            bucket._client.cache_clear()
