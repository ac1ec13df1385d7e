import numpy as np
import pytest
import torch
from torch import nn

import mnnstudy
from mnnstudy.api.models import find_model
from mnnstudy.data.cache import DataCache
from mnnstudy.inference.gradcam import grad_cam
from mnnstudy.inference.landscape import direction, landscape
from tests.support import cli


def test_grad_cam_lights_up_what_a_class_looks_for():
    """Class 0 counts the first channel, which is lit at the top left; class 1 the second."""
    classifier = nn.Linear(2, 2, bias=False)
    classifier.weight.data = torch.tensor([[2.0, -1.0], [0.0, 1.0]])
    layers = [nn.BatchNorm2d(2), nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    module, image = nn.Sequential(*layers, classifier), torch.zeros(1, 2, 4, 4)
    image[0, 0, 0, :2], image[0, 1, 3, 3] = torch.tensor([4.0, 2.0]), 1
    logits, first = grad_cam(module, image, 0)
    assert logits.tolist() == pytest.approx([11 / 16, 1 / 16], abs=1e-4)
    assert first.flatten().tolist() == pytest.approx([1, 0.5] + [0] * 14)
    assert grad_cam(module, image, 1)[1].flatten().tolist() == [0] * 15 + [1]


def test_a_direction_has_each_filters_length():
    weight = torch.randn(4, 3, 3, 3) * torch.tensor([0.0, 1, 10, 100])[:, None, None, None]
    found = direction(weight, torch.Generator().manual_seed(0))
    assert torch.allclose(found.flatten(1).norm(dim=1), weight.flatten(1).norm(dim=1))
    assert torch.cosine_similarity(found[1:].flatten(1), weight[1:].flatten(1)).abs().max() < 0.7


def test_the_landscape_starts_from_the_runs_loss_and_leaves_its_weights_alone(quickstart):
    model = find_model(quickstart.store, "quickstart", "base")
    classifier, validation = model.load(), model.data.splits["val"]
    far, at_zero = landscape(classifier, validation, [1, 0], samples=10**6)
    assert at_zero == pytest.approx(model.record.metrics["val_loss"], rel=1e-4)
    assert far > 10 * at_zero
    list(landscape(classifier, validation, [1], samples=5))
    assert list(landscape(classifier, validation, [0], samples=10**6)) == [at_zero]


def test_explain_sets_runs_side_by_side(quickstart, tmp_path, page):
    images = DataCache(quickstart.store.data).open("digits-1").splits["val"].images[:2]
    np.save(file := tmp_path / "<b>two.npy", images)
    runs = ["gamma=16 seed=0", "vanilla seed=0"]
    found = mnnstudy.explain(
        "quickstart",
        file,
        runs=runs,
        landscape=True,
        samples=100,
        output=tmp_path / "why.html",
        store=quickstart.root,
    )
    answers = mnnstudy.predict("quickstart", file, run=runs[0], store=quickstart.root)
    pictures = 0
    for row in answers.to_dict("records"):
        modular, flat = found.reasonings[row["file"]].values()
        assert (str(modular.label), modular.probability) == (
            row["class"],
            pytest.approx(row["probability"]),
        )
        assert sorted(str(each.branch + 1) for each in modular.opinions[1:]) == row["branches"]
        assert sum(modular.routing) == pytest.approx(1)
        assert [each.branch for each in flat.opinions] == [None]
        assert {each.heat_HW.max() for each in modular.opinions} <= {0, 1}
        pictures += len(modular.opinions) + 3
    assert (found.losses.idxmin().abs() <= 0.1).all()
    logged = mnnstudy.results("quickstart", table="runs", store=quickstart.root)
    logged = logged.set_index(logged["trial"] + " seed=" + logged["seed"].astype(str))
    costs = found.costs.set_index("run")
    assert np.allclose(costs, logged.loc[runs, costs.columns])

    page.set_viewport_size({"width": 1280, "height": 2000})
    page.goto(found.page.as_uri())
    page.locator(".legendtext", has_text="vanilla seed=0").wait_for()
    assert page.locator(".barlayer .point").count() == 2 * 3
    assert page.locator("img").count() == pictures
    assert page.get_by_text("<b>two.npy[1]").count() == 2
    assert page.problems == []


def test_without_images_the_command_draws_the_landscape(quickstart, tmp_path):
    done = cli("explain", "quickstart", "--samples", 20, "--store", quickstart.root, cwd=tmp_path)
    assert done.stdout == f"{tmp_path / 'explanation.html'}\n"
    assert "<h2>Loss landscape</h2>" in (tmp_path / "explanation.html").read_text("utf-8")
