"""The recipes: for each method, the lengths, schedules and regularisation of its stages.

A recipe's cutout is a share of the image's side, and its overlap is capped below K.
"""

from mnnstudy.spec.settings import Settings

Recipes = dict[str, dict[str, Settings]]

_FAST: Settings = {"schedule": "linear", "label_smoothing": 0.1, "cutout": 12 / 32}


def _others(
    root: int, branches: int, joint: int, grow: int, each_stage: Settings
) -> dict[str, Settings]:
    """The methods beside MNN-CH, given their stages' epochs.

    A network that trains from scratch trains as `flat` does. A growing tree's root sees about half
    of the data in an average increment, so ten of a fifth of the epochs come to the same.
    """

    def stage(name: str, epochs: int, lr: float | None = None) -> Settings:
        settings = each_stage | {"epochs": epochs} | ({"lr": lr} if lr else {})
        return {f"{name}.{setting}": value for setting, value in settings.items()}

    flat = stage("root", root)
    branched = flat | stage("branches", branches, lr=0.01)
    return {
        **dict.fromkeys(("flat", "ensemble", "sef", "vt-cnn", "distilled"), flat),
        **dict.fromkeys(("error-driven", "tree-cnn"), stage("grow", grow)),
        **dict.fromkeys(("hcvi", "smnn"), branched),
        "hd-cnn": branched | stage("joint", joint, lr=0.001) | {"gamma": 5.0},
        "random-forest": {},
    }


RECIPES: Recipes = {
    "standard": {
        "mnn-ch": {
            "root.epochs": 30,
            "root.schedule": "linear",
            "branches.epochs": 0,
            "joint.epochs": 200,
        },
        **_others(root=200, branches=60, joint=50, grow=40, each_stage={}),
    },
    "fast": {
        "mnn-ch": {
            "root.epochs": 30,
            "root.schedule": "linear",
            "branches.epochs": 0,
            "branches.schedule": "linear",
            "joint.epochs": 80,
            "joint.schedule": "linear",
            "joint.label_smoothing": 0.1,
            "joint.cutout": 12 / 32,
            "overlap": 4.0,
        },
        **_others(root=80, branches=20, joint=20, grow=16, each_stage=_FAST),
    },
    "paper": {
        "mnn-ch": {"root.epochs": 200, "branches.epochs": 200, "joint.epochs": 200},
        **_others(root=200, branches=200, joint=100, grow=200, each_stage={}),
    },
}


def with_new_methods(pinned: Recipes) -> Recipes:
    """A study keeps the recipes that it began with, and gains those of methods added since."""
    return {name: RECIPES.get(name, {}) | pinned.get(name, {}) for name in RECIPES | pinned}
