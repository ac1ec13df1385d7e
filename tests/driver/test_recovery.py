"""Studies that are disturbed, and then given the same command. Each must end as if it was not."""

import os
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient

import mnnstudy
from mnnstudy.store.store import Store
from tests.support import (
    assert_mlflow_matches_store,
    cli,
    descendants,
    free_port,
    is_alive,
    mlflow_server,
    outcomes,
    started,
    wait_for,
    workers,
    write_study,
)

pytestmark = pytest.mark.slow

STUDY = """
base: {dataset: digits, backbone: small, K: 3, batch_size: 64, lr: 0.03,
       root.epochs: 6, branches.epochs: 1, joint.epochs: 10}
arms: {fixed: {finetune_hierarchy: false}}
resources: {gpus: 0, cpus: 1}
"""
EVERY_EPOCH = {"MNNSTUDY_CHECKPOINT_SECONDS": "0"}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """Run with one seed and then extended to two, which must come to the same as two at once."""
    folder = tmp_path_factory.mktemp("undisturbed")
    file = write_study(folder, STUDY)
    trained = [mnnstudy.run(file, f"seeds={n}", store=folder).stages_trained for n in (1, 2)]
    assert trained == [4, 4]
    return outcomes(folder, "study")


@pytest.fixture
def study(tmp_path, undisturbed):
    return study_in(Store.open(tmp_path / "store"), tmp_path, undisturbed)


def study_in(store, folder, undisturbed):
    command = ("run", write_study(folder, STUDY + "seeds: 2"), "--store", store.root)

    def assert_whole(client=None):
        assert outcomes(store.root, "study") == undisturbed
        assert_mlflow_matches_store(store.root, "study", client)
        assert not list(store.root.glob("checkpoints/*.safetensors"))

    return SimpleNamespace(store=store, command=command, assert_whole=assert_whole)


def count(pattern, least=1):
    return lambda store, driver: len(list(store.root.glob(pattern))) >= least


def has_checkpoint(stage, epochs):
    def check(store, driver):
        paths = store.root.glob(f"checkpoints/{stage}-*.safetensors")
        return any(
            (each := store.checkpoint_record(path.stem)) and len(each.epochs) >= epochs
            for path in paths
        )

    return check


MOMENTS = {
    "the data is being decoded": count("data/decoding.lock"),
    "the MLflow database is being made": count("mlflow/.*.draft"),
    "Ray is starting": lambda store, driver: len(descendants(driver)) >= 5,
    "the first worker is starting": lambda store, driver: workers(driver),
    "a root is training": has_checkpoint("root", 2),
    "a root has just been published": count("stages/root-*"),
    "a branch stage has just been published": count("stages/branches-*"),
    "a joint stage is training": has_checkpoint("joint", 3),
    "a hierarchy is being logged": count("mlflow/artifacts/*/*/artifacts/hierarchy"),
    "the last stage has just been published": count("stages/joint-*", 4),
}


def kill_at(study, moment):
    with started(*study.command, env=EVERY_EPOCH) as driver:
        wait_for(lambda: MOMENTS[moment](study.store, driver))
        children = descendants(driver)
        driver.kill()
        assert driver.wait() == -signal.SIGKILL
    wait_for(lambda: not any(map(is_alive, children)), seconds=10)
    assert not any("running" in each.states for each in mnnstudy.status(store=study.store.root))


def test_a_driver_killed_three_times(study):
    for moment in (
        "the MLflow database is being made",
        "a joint stage is training",
        "the last stage has just been published",
    ):
        kill_at(study, moment)
    cli(*study.command)
    study.assert_whole()


@pytest.mark.exhaustive
@pytest.mark.parametrize("moment", MOMENTS)
def test_a_driver_killed_when(study, moment):
    kill_at(study, moment)
    cli(*study.command)
    study.assert_whole()


def test_killed_workers_go_on_from_their_checkpoints(study):
    with started(*study.command, env=EVERY_EPOCH) as driver:
        wait_for(lambda: has_checkpoint("joint", 3)(study.store, driver))
        for worker in wait_for(lambda: workers(driver)):
            worker.kill()
        killed = time.time()
        output, _ = driver.communicate(timeout=120)
    assert driver.returncode == 0, output
    assert "A worker died" in output
    joints = [stage for stage in study.store.recent_stages(8) if stage.name == "joint"]
    assert any(stage.epochs[2].time < killed < stage.epochs[-1].time for stage in joints)
    study.assert_whole()


def test_a_second_driver_then_ctrl_c_then_truncated_checkpoints(study):
    with started(*study.command, env=EVERY_EPOCH) as driver:
        wait_for(lambda: workers(driver))
        with pytest.raises(mnnstudy.UserError, match="running in another process"):
            mnnstudy.run(study.command[1], store=study.store.root)
        wait_for(lambda: has_checkpoint("joint", 3)(study.store, driver))
        [status] = mnnstudy.status("study", store=study.store.root)
        children = descendants(driver)
        os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
        output, _ = driver.communicate(timeout=15)
    assert status.is_running
    assert status.states["running"] >= 1
    assert driver.returncode == 130
    assert output.endswith("Stopped. Run the same command to go on from here.\n")
    assert "Traceback" not in output
    assert not any(map(is_alive, children))
    assert all(run.state != "running" for run in study.store.study("study").runs())

    checkpoints = list(study.store.root.glob("checkpoints/joint-*.safetensors"))
    assert checkpoints
    for path in checkpoints:
        os.truncate(path, path.stat().st_size // 2)
    cli(*study.command)
    study.assert_whole()


def test_an_mlflow_server_that_goes_away_and_comes_back(study, tmp_path):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    with ExitStack() as first_server:
        first_server.enter_context(mlflow_server(tmp_path, port))
        with started(*study.command, env=EVERY_EPOCH | {"MLFLOW_TRACKING_URI": uri}) as driver:
            wait_for(lambda: has_checkpoint("joint", 1)(study.store, driver))
            first_server.close()
            wait_for(lambda: count("stages/joint-*", 2)(study.store, driver))  # training goes on
            with mlflow_server(tmp_path, port):
                output, _ = driver.communicate(timeout=120)
                assert driver.returncode == 0, output
                assert "Dashboard:" in output
                study.assert_whole(MlflowClient(uri))
    assert "Could not write to MLflow" in study.store.study("study").log.read_text()


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder]).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk(small_disk, tmp_path, undisturbed):
    study = study_in(Store.open(small_disk / "store"), tmp_path, undisturbed)
    with started(*study.command, env=EVERY_EPOCH) as driver:
        wait_for(lambda: has_checkpoint("joint", 1)(study.store, driver))
        with (small_disk / "ballast").open("wb", buffering=0) as ballast:
            while driver.poll() is None:  # it also takes whatever the study frees
                with suppress(OSError):
                    while ballast.write(bytes(2**16)):
                        pass
                time.sleep(0.01)
        output = driver.stdout.read()
    assert driver.returncode == 1, output
    assert "The disk is full" in output
    assert "Traceback" not in output
    with pytest.raises(mnnstudy.UserError, match="The study needs about"):
        mnnstudy.run(study.command[1], store=study.store.root)
    (small_disk / "ballast").unlink()
    cli(*study.command)
    study.assert_whole()
