import json
import re

import pytest

from tests.cluster.compose import missing, new_secrets, read_config
from tests.cluster.conftest import require
from tests.support import REPOSITORY

SECRETS = ("RAY_AUTH_TOKEN", "POSTGRES_PASSWORD", "AWS_SECRET_ACCESS_KEY")


@pytest.fixture
def secrets(tmp_path):
    require(not missing("docker-compose"), "docker-compose")
    return new_secrets(tmp_path)


def test_secrets_are_made_anew_kept_private_and_have_no_default(secrets, tmp_path):
    (tmp_path / "other").mkdir()
    others = new_secrets(tmp_path / "other")
    assert len({found[name] for found in (secrets, others) for name in SECRETS}) == 6
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
    assert new_secrets(tmp_path) == secrets  # the database has the first password
    for name in SECRETS:
        done = read_config(secrets | {name: ""})
        assert (done.returncode, "run make .env" in done.stderr) == (1, True)


def test_every_service_is_closed_pinned_checked_and_not_root(secrets):
    config = json.loads(read_config(secrets).stdout)
    assert config["services"]["gpu-worker"]["profiles"] == ["gpu"]
    for service in config["services"].values():
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}
        assert "build" in service or re.search(r":\d+\.\d+", service["image"])
        assert service["healthcheck"]["test"]
        assert service["user"] not in ("root", "0")
        assert {volume["type"] for volume in service.get("volumes", ())} <= {"volume"}
        assert not any(secrets[name] in " ".join(service["command"]) for name in SECRETS)
    assert re.search(r"FROM python:\d+\.\d+\.\d+", (REPOSITORY / "Dockerfile").read_text())
