import json
import re
import tarfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import mnnstudy
from mnnstudy.data.dataset import with_validation
from mnnstudy.data.named import read_named
from mnnstudy.errors import UserError
from mnnstudy.store.folder import FolderPath
from mnnstudy.store.store import FORMAT, Store
from mnnstudy.tracking.client import connect
from mnnstudy.tracking.reader import read_hierarchy
from tests.support import assert_mlflow_matches_store, optuna_trials, write_study

HERE = Path(__file__).parent


def test_the_first_writer_of_a_folder_wins(tmp_path):
    with FolderPath(tmp_path, "stage").new_folder() as slow:
        (slow / "by").write_text("slow")
        with FolderPath(tmp_path, "stage").new_folder() as quick:
            (quick / "by").write_text("quick")
            assert not (tmp_path / "stage").exists()
    assert (tmp_path / "stage" / "by").read_text() == "quick"
    assert [path.name for path in tmp_path.iterdir()] == ["stage"]


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "store.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(UserError, match=f"store format {FORMAT + 1}.*Upgrade mnnstudy"):
        mnnstudy.status(store=tmp_path)


def test_a_store_of_format_1_opens_whole_in_another_place(tmp_path):
    """The archive was written by the release that set format 1. It is never to be made again."""
    with tarfile.open(HERE / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path / "moved", filter="data")
    store = Store.open(tmp_path / "moved")
    expected = json.loads((HERE / "format-1.json").read_text())
    runs = mnnstudy.results("tiny", table="runs", store=store.root)
    assert json.loads(runs[list(expected[0])].to_json(orient="records")) == expected

    assert_mlflow_matches_store(store.root, "tiny")
    base = store.study("tiny").runs()
    [base] = [run for run in base if run.mlflow_run_id == expected[0]["mlflow_run_id"]]
    assert read_hierarchy(connect(store), base.mlflow_run_id) == store.hierarchy(base.stages[-1])
    assert load_file(store.weights(base.stages[0]))["centers"].shape == (10, 128)
    assert [trial.state.name for trial in optuna_trials(store, "tiny")] == ["COMPLETE"]

    page = mnnstudy.dashboard("tiny", output=tmp_path / "page.html", store=store.root)
    assert {"Curves", "Groups"} <= set(re.findall("<h2>(.*)</h2>", page.read_text("utf-8")))
    validation = with_validation(read_named("digits", tmp_path), "digits").splits["val"]
    np.save(tmp_path / "images.npy", validation.images)
    answers = mnnstudy.predict(base.stages[0], tmp_path / "images.npy", store=store.root)
    stored = load_file(store.stage_folder(base.stages[0]) / "predictions.safetensors")
    assert answers["class"].astype(int).tolist() == stored["val.prediction"].tolist()

    file = write_study(tmp_path, store.study("tiny").manifest().file, "tiny")
    report = mnnstudy.run(file, store=store.root)
    assert report.stages_trained == 0
    assert report.view.runs.equals(runs)
    assert "<h2>Load</h2>" in report.dashboard.read_text(encoding="utf-8")
