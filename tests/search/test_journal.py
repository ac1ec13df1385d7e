import math

import pytest

from mnnstudy.search.journal import Journal
from mnnstudy.search.storage import open_storage
from mnnstudy.spec.space import Range, SearchSpec
from mnnstudy.store.study_folder import StudyFolder

SPACE = {"K": Range(2, 9, False), "lambda": Range(1e-4, 1e-1, True), "center_loss": (True, False)}


def journal(tmp_path, sampler="tpe", objectives=("val_accuracy",), trials=12):
    search = SearchSpec(SPACE, trials=trials, sampler=sampler)
    return Journal(open_storage(StudyFolder(tmp_path, tmp_path)), "study", search, objectives)


def score(point):
    return 1 - abs(math.log10(point["lambda"]) + 3) / 4


@pytest.mark.parametrize("sampler", ["tpe", "gp", "random", "qmc", "nsga2"])
def test_reopening_changes_nothing_and_repeats_nothing(tmp_path, sampler):
    def points(folder, reopen):
        folder.mkdir()
        opened = journal(folder, sampler)
        for _ in range(6):
            opened = journal(folder, sampler) if reopen else opened
            proposal = opened.ask()
            opened.tell(proposal.number, "finished", [score(proposal.changes)])
        return [proposal.changes for proposal in opened.proposals()]

    resumed = points(tmp_path / "resumed", reopen=True)
    assert resumed == points(tmp_path / "at once", reopen=False)
    assert len({point["lambda"] for point in resumed[:4]}) == 4
    assert all(type(point["K"]) is int and 2 <= point["K"] <= 9 for point in resumed)


@pytest.mark.parametrize("objective", ["val_accuracy", "val_loss"])
def test_the_sampler_learns_to_avoid_what_diverged(tmp_path, objective):
    opened = journal(tmp_path, objectives=(objective,), trials=40)
    diverged = []
    for _ in range(40):
        proposal = opened.ask()
        diverged.append(proposal.changes["lambda"] > 1e-3)  # two thirds of the range
        opened.tell(proposal.number, "diverged" if diverged[-1] else "finished", [0.5])
    assert sum(diverged[20:]) <= 6


def test_a_crash_in_the_middle_of_a_write_is_cleared(tmp_path):
    first = journal(tmp_path).ask()
    with (tmp_path / "optuna.journal").open("a") as file:
        file.write('{"op_code":4,"wor')
    (tmp_path / "optuna.journal.lock").symlink_to(tmp_path / "optuna.journal")
    journal(tmp_path).tell(first.number, "finished", [0.5])
    assert [proposal.state for proposal in journal(tmp_path).proposals()] == ["finished"]
