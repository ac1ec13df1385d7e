import json

import pytest

import mnnstudy
from mnnstudy.spec.bundled import STUDIES
from tests.stages import run_in_process
from tests.support import TINY_BASE, cli, write_study


@pytest.mark.parametrize(("overrides", "stages"), [([], 22), (["base.recipe=paper"], 37)])
def test_the_sensitivity_study_is_planned_without_its_data(tmp_path, overrides, stages):
    file, store = STUDIES["cifar100-sensitivity"], tmp_path / "store"
    plan = json.loads(cli("plan", file, "seeds=1", *overrides, "--json", "--store", store).stdout)
    assert (plan["runs"], plan["stages"], plan["stages_done"]) == (15, stages, 0)
    assert plan["stages_by_name"]["root"] == 7
    assert plan["disk_bytes"] > 15 * 640e6
    assert plan["seconds"] > 0
    assert not store.exists()


@pytest.mark.parametrize("name", STUDIES)
def test_every_bundled_study_is_valid(tmp_path, name):
    plan = mnnstudy.plan(name, store=tmp_path, estimate=False)
    assert plan.stages_unshared >= plan.stages >= plan.runs > 1


def test_earlier_stages_count_as_done_and_give_the_times(store, tmp_path, monkeypatch):
    file = write_study(tmp_path, TINY_BASE + "resources: {gpus: 0, cpus: 1}")
    assert "a timed probe" in mnnstudy.plan(file, store=store.root).notes[-1]
    run_in_process(monkeypatch, store, file)
    plan = mnnstudy.plan(file, "sensitivity.K=[2, 4]", "seeds=2", store=store.root)
    assert (plan.runs, plan.runs_done, plan.stages, plan.stages_done, plan.stages_unshared) == (
        6,
        1,
        8,
        2,
        12,
    )
    assert plan.notes == ["Times come from earlier stages."]
    assert 0 < plan.saved_by_sharing < 0.5
