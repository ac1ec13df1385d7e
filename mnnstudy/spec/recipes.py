"""The recipes: for each method, the lengths, schedules and regularisation of its stages.

A recipe's cutout is a share of the image's side, and its overlap is capped below K.
"""

from mnnstudy.spec.settings import Settings

Recipes = dict[str, dict[str, Settings]]

RECIPES: Recipes = {
    "standard": {
        "mnn-ch": {
            "root.epochs": 30,
            "root.schedule": "linear",
            "branches.epochs": 0,
            "joint.epochs": 200,
        },
        "flat": {"root.epochs": 200},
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
        "flat": {
            "root.epochs": 80,
            "root.schedule": "linear",
            "root.label_smoothing": 0.1,
            "root.cutout": 12 / 32,
        },
    },
    "paper": {
        "mnn-ch": {"root.epochs": 200, "branches.epochs": 200, "joint.epochs": 200},
        "flat": {"root.epochs": 200},
    },
}
