import shutil
from itertools import islice

import numpy as np
import pytest
from safetensors.torch import load_file

from mnnstudy.runtime.execute import execute
from mnnstudy.store.publishing import PREDICTIONS
from mnnstudy.training.engine import Engine
from tests.stages import last_stage, trained


@pytest.mark.parametrize(
    "settings",
    [
        "K=1",
        "K=10 temperature=3",
        "gamma=0.3",
        "recipe=fast",
        "branch_loss=averaged anchor=0",
        "hierarchy=random",
        "lambda=0 schedule=step",
        "joint.epochs=0",
    ],
)
def test_it_learns_digits(store, settings):
    record = trained(store, f"root.epochs=4 batch_size=64 joint.lr=0.03 {settings}")
    assert record.metrics["val_accuracy"] > 0.85
    assert record.metrics["active_branches"] >= 1
    assert all(map(any, store.hierarchy(record.key).affiliation))


def test_vgg16_takes_small_images(store, tmp_path):
    images = np.random.default_rng(0).random((20, 8, 9))
    np.savez(tmp_path / "data.npz", x=images, y=np.arange(20) % 2)
    record = trained(store, f"dataset={tmp_path}/data.npz backbone=vgg16 K=2 lr=0.001")
    assert record.state == "finished"


def test_the_random_control_has_the_same_set_sizes_and_stays(store):
    first = store.hierarchy(trained(store, "gamma=1").key).history[0].members
    history = store.hierarchy(trained(store, "gamma=1 hierarchy=random").key).history
    assert [row.count("1") for row in history[0].members] == [row.count("1") for row in first]
    assert history[-1].members == history[0].members != first


def test_a_file_of_groups_is_the_hierarchy(store, tmp_path):
    (tmp_path / "groups.yaml").write_text("low: [0, 1, 2, 3, 4]\nmid: [4, 5]\nhigh: [6, 7, 8, 9]")
    hierarchy = store.hierarchy(trained(store, f"hierarchy={tmp_path}/groups.yaml").key)
    assert hierarchy.superclasses == ["low", "mid", "high"]
    assert hierarchy.history[-1].members == ["1111100000", "0000110000", "0000001111"]


def test_the_stored_predictions_give_the_metrics(store):
    record = trained(store)
    found = load_file(store.stage_folder(record.key) / PREDICTIONS)
    for split in ("val", "test"):
        right = found[f"{split}.prediction"] == found[f"{split}.label"]
        assert right.double().mean().item() == pytest.approx(record.metrics[f"{split}_accuracy"])
    active = found["val.active"].sum(1).double().mean().item()
    assert record.metrics["gflops"] * 1e9 == pytest.approx(82_944 + (1 + active) * 148_736)


def test_divergence_is_recorded_without_weights(store):
    record = trained(store, "joint.lr=1e6")
    assert (record.state, record.metrics) == ("diverged", {})
    assert [path.name for path in store.stage_folder(record.key).iterdir()] == ["manifest.json"]


@pytest.mark.parametrize(
    "settings",
    ["method=flat root.epochs=4", "branches.epochs=4 joint.epochs=0", "joint.epochs=4 overlap=2"],
)
@pytest.mark.parametrize("truncated", [False, True])
def test_a_stage_resumes_from_its_checkpoint_bit_for_bit(store, monkeypatch, settings, truncated):
    stage = last_stage(store, settings)

    def ending():
        epochs = list(execute(stage, store, Engine()))
        found = (
            [epoch.metrics for epoch in epochs],
            store.weights(stage.key).read_bytes(),
            store.hierarchy(stage.key),
        )
        shutil.rmtree(store.stage_folder(stage.key))
        return epochs, found

    _, undisturbed = ending()
    monkeypatch.setenv("MNNSTUDY_CHECKPOINT_SECONDS", "0")
    interrupted = execute(stage, store, Engine())
    before = list(islice(interrupted, 2))
    interrupted.close()
    checkpoint = store.checkpoint(stage.key)
    if truncated:
        checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    epochs, resumed = ending()
    assert resumed == undisturbed
    assert (epochs[:2] == before) != truncated  # their times show whether they were trained again
    assert not checkpoint.exists()
