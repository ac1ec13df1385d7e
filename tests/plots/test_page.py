import mnnstudy
from mnnstudy.analysis.view import StudyView
from mnnstudy.plots.page import render_page
from mnnstudy.plots.panel import Source
from mnnstudy.store.records import HierarchyRecord, Snapshot
from tests.support import record, role

HOSTILE = ["<img src=x onerror=alert(1)>", "</script>", '"><b>50%_a&b']


def open_page(page, tmp_path, view, hierarchy=None):
    file = tmp_path / "page.html"
    file.write_text(render_page([Source(view, lambda run: hierarchy)]), encoding="utf-8")
    page.goto(file.as_uri())


def test_the_quickstart_dashboard_draws_offline(quickstart, page):
    page.goto(quickstart.store.study("quickstart").dashboard.as_uri())
    page.wait_for_selector(".heatmaplayer image")
    titles = page.locator("h2").all_inner_texts()
    assert titles == ["Findings", "Sensitivity", "Ablation", "Hierarchy", "Trials"]
    assert page.locator(".xtitle").all_text_contents() == ["K", "γ", "λ", "superclass"]
    assert page.locator(".errorbar path").count() >= 3

    trials = mnnstudy.results("quickstart", store=quickstart.root).set_index("trial")
    drawn = page.evaluate("document.querySelector('.figure').data[0]")
    assert drawn["x"] == [2, 3, 5]
    assert drawn["y"] == (100 * trials.loc[["K=2", "base", "K=5"], "val_accuracy"]).tolist()
    assert page.problems == []


def test_users_text_stays_text(page, tmp_path):
    runs = [record(name, 0, settings={"K": 3}, val_accuracy=0.5) for name in ("base", *HOSTILE)]
    roles = [role("base", "base"), *(role("arms", name) for name in HOSTILE)]
    hierarchy = HierarchyRecord(
        classes=HOSTILE,
        superclasses=HOSTILE[:1],
        affiliation=[[1]] * 3,
        similarity=[[1]] * 3,
        threshold=0.25,
        temperature=1,
        history=[Snapshot(epoch=0, nearest=[0] * 3, members=["111"])],
    )
    open_page(page, tmp_path, StudyView(HOSTILE[0], ["val_accuracy"], 1, roles, runs), hierarchy)
    page.wait_for_selector(".ytick")
    assert page.locator("h1").inner_text() == HOSTILE[0]
    assert sorted(page.locator(".ytick").all_text_contents()) == sorted(HOSTILE)
    assert set(HOSTILE) <= set(page.locator("td").all_inner_texts())
    assert page.locator("main img, main b").count() == 0
    assert page.problems == []


def test_a_study_whose_runs_all_failed_says_so(page, tmp_path):
    roles = [role("base", "base"), role("sensitivity", "K=2", K=2)]
    runs = [record("base", 0, "failed"), record("K=2", 0, "diverged")]
    open_page(page, tmp_path, StudyView("study", ["val_accuracy"], 1, roles, runs))
    assert page.locator("h2").all_inner_texts() == ["Findings", "Trials"]
    assert "1 failed, 1 diverged" in page.locator("ul").inner_text()
    assert page.problems == []
