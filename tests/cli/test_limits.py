"""Input past a limit is refused by a process that has 2 GB and 20 s of CPU, and none is run."""

import io
import pickle
import struct
import zlib
from zipfile import ZipFile

import numpy as np
import pytest
from numpy.lib import format as npy
from PIL import Image

import mnnstudy
from mnnstudy.store.stage import Numerics, stages_of
from tests.support import TINY, TINY_BASE, cli, trial_of, write_study

CAPPED = ("sh", "-c", 'ulimit -v 2000000 && ulimit -t 20 && exec "$@"', "sh")
HUNDRED = list(range(1, 101))
BOMB = "\n".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))


def refusal(folder, study):
    options = {"prefix": CAPPED, "env": {"OPENBLAS_NUM_THREADS": "1"}, "cwd": folder}
    return cli("plan", study, "--no-estimate", expect=2, **options).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            TINY_BASE + f"grid: {{gamma: {HUNDRED}, lambda: {HUNDRED}, lr: {HUNDRED}}}\nseeds: 5",
            "about 5,000,000 runs, and the limit is 20,000",
        ),
        (TINY_BASE + "seeds: 1e9", "less than or equal to 20000"),
        (f"a0: &a0 [1]\n{BOMB}", "its aliases give over 100,000 values"),
        (f"a0: &a0 {{? {'k' * 200_000} : 1}}\n{BOMB}", "its aliases give over 100,000 values"),
        ("base: {dataset: digits, K: 1e9}", "more than the 10 classes allow"),
        (TINY_BASE + "search: {trials: 2, space: {K: {min: 2, max: 1e9}}}", "the 10 classes"),
        ("base: {dataset: digits, hierarchy: /dev/zero}", "over the limit of 256 kB"),
    ],
    ids=["grid", "seeds", "aliases", "long key", "K", "searched K", "endless file"],
)
def test_a_study_past_a_limit(tmp_path, text, message):
    assert message in refusal(tmp_path, write_study(tmp_path, text))


@pytest.mark.parametrize("side", [10_000, 100_000])
def test_a_huge_image(tmp_path, side):
    for name in "ab":
        (tmp_path / "images" / name).mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(file := tmp_path / "images" / name / "1.png")
    small = file.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    file.write_bytes(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
    message = refusal(tmp_path, write_study(tmp_path, "base: {dataset: images}"))
    assert f"{file}: over {Image.MAX_IMAGE_PIXELS:,} pixels" in message


@pytest.mark.parametrize(
    ("shape", "message"),
    [((2, 50_000, 50_000), "a side must be 8 to 512"), ((10**9, 64, 64), "do not fit in memory")],
)
def test_a_huge_npz(tmp_path, shape, message):
    with ZipFile(tmp_path / "data.npz", "w") as file:
        for name, dimensions in {"x": shape, "y": shape[:1]}.items():
            fields = {"descr": "|u1", "fortran_order": False, "shape": dimensions}
            npy.write_array_header_1_0(header := io.BytesIO(), fields)
            file.writestr(f"{name}.npy", header.getvalue())
    assert message in refusal(tmp_path, write_study(tmp_path, "base: {dataset: data.npz}"))


@pytest.mark.parametrize("name", ["../outside", "/outside", "..", "a/../../..", r"..\outside"])
def test_a_name_cannot_leave_the_store(tmp_path, name):
    file = write_study(tmp_path, f"{TINY_BASE}name: {name}")
    with pytest.raises(mnnstudy.UserError, match=r"study\.yaml:2: name: .* no slash"):
        mnnstudy.run(file, store=tmp_path / "a" / "store")
    with pytest.raises(mnnstudy.UserError, match="has no study"):
        mnnstudy.gc(name, store=tmp_path / "a" / "store", delete=True)
    assert list(tmp_path.iterdir()) == [file]


class Trap:
    """Makes a file if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_study_file_or_data_set_is_executed(tmp_path):
    trap = Trap(tmp_path / "sprung")
    np.savez(tmp_path / "data.npz", x=np.zeros((2, 8, 8)), y=np.array([trap, trap]))
    (tmp_path / "pickled.npz").write_bytes(pickle.dumps(trap))
    for text, message in {
        "base: {dataset: data.npz}": "holds Python objects",
        "base: {dataset: pickled.npz}": "not an .npz file",
        f"name: !!python/object/apply:open [{trap.path}, w]": "means nothing here",
    }.items():
        with pytest.raises(mnnstudy.UserError, match=message):
            mnnstudy.plan(write_study(tmp_path, text), store=tmp_path / "store")
    assert not trap.path.exists()


def test_no_checkpoint_or_array_is_executed(tmp_path, store):
    trap = Trap(tmp_path / "sprung")
    [stage] = stages_of(trial_of(flat := f"{TINY} method=flat"), 0, Numerics())
    store.checkpoint(stage.key).parent.mkdir(exist_ok=True)
    store.checkpoint(stage.key).write_bytes(pickle.dumps(trap))
    ending = mnnstudy.train(*flat.split(), store=store.root)
    assert ending["state"] == "finished"
    np.save(tmp_path / "images.npy", np.array([trap]))
    with pytest.raises(mnnstudy.UserError, match=r"not an \.npy array of numbers"):
        mnnstudy.predict(ending["stage"], tmp_path / "images.npy", store=store.root)
    assert not trap.path.exists()
