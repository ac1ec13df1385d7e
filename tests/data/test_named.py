import hashlib
import pickle
import tarfile

import numpy as np
import pytest
from torchvision.datasets import CIFAR100

from mnnstudy.data.cache import DataCache
from mnnstudy.errors import UserError
from mnnstudy.spec.datasets import NAMED_DATASETS
from tests.support import free_port


def test_digits_are_as_declared(store):
    data = DataCache(store.data).open(NAMED_DATASETS["digits"].fingerprint)
    assert data.info == NAMED_DATASETS["digits"]
    assert sum(len(split.labels) for split in data.splits.values()) == 1797


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(CIFAR100, "url", f"http://127.0.0.1:{free_port()}/cifar.tar.gz")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_without_a_network_the_message_says_what_to_put_where(tmp_path, offline):
    with pytest.raises(UserError, match=r"put it at .*downloads/cifar-100-python\.tar\.gz"):
        DataCache(tmp_path).prepare("cifar100")


def test_cifar100_from_a_tiny_archive_in_the_official_layout(tmp_path, monkeypatch, offline):
    classes = NAMED_DATASETS["cifar100"].classes
    planes = np.repeat(np.array([10, 20, 30], np.uint8), 1024)  # all the red, then green, then blue
    contents = {
        "train": {"data": np.tile(planes, (500, 1)), "fine_labels": list(range(100)) * 5},
        "test": {"data": np.tile(planes, (100, 1)), "fine_labels": list(range(100))},
        "meta": {"fine_label_names": list(classes)},
    }
    archive = tmp_path / "downloads" / CIFAR100.filename
    archive.parent.mkdir()
    with tarfile.open(archive, "w:gz") as tar:
        for name, content in contents.items():
            (tmp_path / name).write_bytes(pickle.dumps(content))
            tar.add(tmp_path / name, f"{CIFAR100.base_folder}/{name}")

    def md5(path):
        return hashlib.md5(path.read_bytes()).hexdigest()

    monkeypatch.setattr(CIFAR100, "tgz_md5", md5(archive))
    monkeypatch.setattr(CIFAR100, "train_list", [["train", md5(tmp_path / "train")]])
    monkeypatch.setattr(CIFAR100, "test_list", [["test", md5(tmp_path / "test")]])
    monkeypatch.setitem(CIFAR100.meta, "md5", md5(tmp_path / "meta"))
    DataCache(tmp_path).prepare("cifar100")
    data = DataCache(tmp_path).open(NAMED_DATASETS["cifar100"].fingerprint)
    assert data.classes == classes
    assert {name: len(split.labels) for name, split in data.splits.items()} == {
        "train": 400,
        "val": 100,
        "test": 100,
    }
    assert data.mean == [10, 20, 30]
