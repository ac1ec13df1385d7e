import pytest

from mnnstudy.errors import UserError
from mnnstudy.spec.space import Range
from mnnstudy.spec.study import load_study
from tests.support import write_study

CLEAN = """base:
  dataset: cifar100
  K: 10
  gamma: 4
  lambda: 0.001
  joint.epochs: 2
  center_loss: false
"""


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("0.001", "1e-3"),
        ("0.001", "1E-3"),
        ("0.001", "'1.0e-3'  # the paper has 5e-3"),
        ("gamma: 4", "γ: 4.0"),
        ("gamma", "Gamma"),
        ("lambda", "λ"),
        ("K: 10", 'k: "10"'),
        ("cifar100", "CIFAR-100"),
        ("false", "off"),
        ("false", "No"),
        ("joint.epochs: 2", "joint: {epochs: 2}"),
        ("\n", "\r\n"),
        (" ", "\xa0"),
        ("base", "\ufeffbase"),
        ("  K: 10", "  <<: {K: 10, gamma: 1}"),
    ],
)
def test_a_file_as_people_type_it_is_the_clean_one(tmp_path, clean, typed):
    expected = load_study(write_study(tmp_path, CLEAN)).base
    found = load_study(write_study(tmp_path, CLEAN.replace(clean, typed))).base
    assert found == expected
    assert {name: type(value) for name, value in found.items()} == {
        name: type(value) for name, value in expected.items()
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base:\n  gama: 4", r"study.yaml:2: gama: no such setting. Did you mean 'gamma'"),
        ("sensitivty: {K: [1]}", "Did you mean 'sensitivity'"),
        ("base:\n  K: 3\n  K: 4", r":3: K: given twice, first at .*:2"),
        ("base:\n  joint.epochs: 3\n  joint: {epochs: 4}", "given twice"),
        ("base: {K: 2.5}", "K: '2.5' should be a valid integer"),
        ("base: {K: true}", "valid integer"),
        ("base: {gamma: 0}", "greater than 0"),
        ("base: {gamma: .nan}", "gamma: '.nan'"),
        ("base: {gamma: inf}", "finite"),
        ("base: {K: [2, 3]}", "list them under sensitivity or grid"),
        ("base: {epochs: 3}", "root.epochs"),
        ("base: {dataset: cifar1000}", "Did you mean 'cifar100'"),
        ("K: 3", "belongs under base"),
        ("base:\n\tK: 3", ":2: not valid YAML.*not tabs"),
        ("", "key: value"),
        ("seeds: []", "empty"),
        ("name: ../elsewhere", "no slash"),
        ("objective: test_accuracy", "must not select on the test split"),
        ("search: {space: {K: [1, 2]}}", "give a limit"),
        ("search: {trials: 2, space: {K: {min: 5, max: 2}}}", "above max"),
        ("search: {trials: 2, space: {lambda: {min: 0, max: 1, log: true}}}", "above 0"),
        ("search: {trials: 2, space: {method: {min: 0, max: 1}}}", "List the choices"),
        (
            "objective: [val_accuracy, gflops]\nsearch: {trials: 2, pruner: asha, space: {K: [2]}}",
            "pruner: a pruner follows one curve",
        ),
        ("base: &a {joint: *a}", "nested too deeply"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load_study(write_study(tmp_path, text))


def test_an_alias_bomb_is_refused(tmp_path):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(UserError, match="aliases"):
        load_study(write_study(tmp_path, "\n".join(["a0: &a0 [1]", *levels])))


def test_arm_names_stay_text(tmp_path):
    study = load_study(
        write_study(tmp_path, "arms: {off: {}, 1.0: {K: 2}, true: , lr-0.5: {lr: .5}}")
    )
    assert list(study.arms) == ["off", "1.0", "true", "lr-0.5"]


def test_spellings_of_one_value_are_one_value(tmp_path):
    study = load_study(write_study(tmp_path, "sensitivity: {lambda: [1e-3, 0.001, 1E-3], K: 5}"))
    assert study.sensitivity == {"lambda": (0.001,), "K": (5,)}


def test_overrides_are_dotted_paths(tmp_path):
    text = CLEAN + "search: {trials: 5, space: {K: {min: 2, max: 9}, joint: {lr: [0.1]}}}"
    overrides = [
        "seeds=[4, 7]",
        "search.space.k.max=6",
        "search.trials=8",
        "arms.off.joint.epochs=0",
    ]
    study = load_study(write_study(tmp_path, text), overrides)
    assert study.seeds == (4, 7)
    assert study.search.trials == 8
    assert study.search.space == {"K": Range(2, 6, False), "joint.lr": (0.1,)}
    assert study.arms == {"off": {"joint.epochs": 0}}
    assert study.name == "study"


def test_overriding_the_base_makes_a_study_of_its_own(tmp_path):
    file = write_study(tmp_path, CLEAN)
    name = load_study(file, ["base.K=5", "base.lr=1e-2"]).name
    assert name.startswith("study-")
    assert load_study(file, ["base.lr=0.01", "base.k=5", "seeds=3"]).name == name
    assert load_study(file, ["base.K=6", "base.lr=0.01"]).name != name
    assert load_study(file, ["base.K=10"]).name == "study"
    assert load_study(file, ["base.K=5", "name=mine"]).name == "mine"


def test_a_path_starts_from_where_it_was_written(tmp_path, monkeypatch):
    for folder in ("studies", "here"):
        (tmp_path / folder / "my data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here")
    file = write_study(tmp_path / "studies", "base: {dataset: my data}")
    assert load_study(file).base["dataset"] == str(tmp_path / "studies" / "my data")
    assert load_study(file, ["base.dataset=my data"]).base["dataset"] == str(
        tmp_path / "here" / "my data"
    )
