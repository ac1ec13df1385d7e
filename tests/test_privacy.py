import pytest

from mnnstudy.cluster.trainable import failure_of
from mnnstudy.errors import UserError
from mnnstudy.store.store import Store
from mnnstudy.text import without_credentials, without_secrets


def test_secrets_leave_urls_and_messages(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "feedc0ffee")
    monkeypatch.setenv("MNNSTUDY_OPTUNA_URL", "postgresql://me:a/b@c#d@db/optuna")
    text = "Bearer feedc0ffee postgresql://me:a/b@c#d@db/optuna http://x:yz@h/p?password=q&a=1"
    assert (
        without_secrets(text)
        == "Bearer *** postgresql://***@db/optuna http://***@h/p?password=***&a=1"
    )
    assert without_credentials("https://me:a/b@host:5000") == "https://host:5000"
    failure = failure_of(RuntimeError("feedc0ffee was refused"))
    assert "feedc0ffee" not in failure.reason + failure.details


@pytest.mark.parametrize("place", ["s3://key:hunter2@bucket", "gs://bucket"])
def test_a_store_is_a_folder_or_a_plain_bucket(place):
    with pytest.raises(UserError, match="a folder or s3://") as error:
        Store.open(place)
    assert "hunter2" not in str(error.value)
