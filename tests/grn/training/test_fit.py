from dataclasses import replace

import pytest
import torch

from rfgrn.attacks import Budget, pgd
from rfgrn.data.transforms import VECTORS
from rfgrn.errors import InputError
from rfgrn.grn.training import class_mixtures
from rfgrn.grn.training.fit import train
from rfgrn.workers import Workers


def test_a_run_interrupted_in_every_stage_ends_as_an_unbroken_one(draw, tiny_recipe, tmp_path):
    data, recipe = draw(1, frames=8, length=32), replace(tiny_recipe, min_steps=30, tuning_share=1)
    stops = [("input densities", 2), ("network", 27), ("feature densities", 1), ("tuning", 28)]
    reports = []

    def interrupt(stage, done, total, remark):
        reports.append((stage, done))
        if (stage, done) in stops:
            stops.remove((stage, done))
            raise KeyboardInterrupt

    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            train(data, recipe, checkpoint_dir=tmp_path, progress=interrupt)
    resumed, unbroken = train(data, recipe, checkpoint_dir=tmp_path, progress=interrupt), train(data, recipe)
    assert reports.count(("network", 3)) == reports.count(("tuning", 3)) == 1
    x = torch.tensor(data.x)
    assert torch.equal(resumed.classifier(x), unbroken.classifier(x))


def test_another_runs_checkpoint_is_not_used(draw, tiny_recipe, tmp_path):
    recipe, first, second = replace(tiny_recipe, min_steps=3), draw(1, frames=8), draw(2, frames=8)
    train(first, recipe, checkpoint_dir=tmp_path)
    x = torch.tensor(first.x)
    assert torch.equal(
        train(second, recipe, checkpoint_dir=tmp_path).classifier(x), train(second, recipe).classifier(x)
    )


def test_training_leaves_the_callers_random_state_alone(draw, tiny_recipe):
    state = torch.get_rng_state()
    train(draw(1, frames=8), replace(tiny_recipe, min_steps=2))
    assert torch.equal(torch.get_rng_state(), state)


def test_training_stops_early_when_validation_only_gets_worse(draw, tiny_recipe):
    data, remarks = draw(1, ["BPSK", "WBFM"], frames=20, snr_db=[14], length=32), []
    x = data.x.copy()
    x[16:20], x[36:] = data.x[36:], data.x[16:20]  # the validation frames, each under the other's label
    recipe = replace(tiny_recipe.baseline(), min_steps=200, tuning_share=0, attack_weight=0)
    train(replace(data, x=x, groups=None), recipe, progress=lambda *report: remarks.append(report[3]))
    assert remarks[-1].startswith("stopped early")


def test_adversarial_training_buys_robustness(grn, lessons, draw, tiny_recipe):
    plain, data = train(lessons, replace(tiny_recipe, attack_weight=0)), draw(2, snr_db=[14])
    x, y = torch.tensor(data.x), torch.tensor(data.y)

    def survivors(module):
        return (module(pgd(module, x, y, Budget.psr(x, -15), restarts=0)).argmax(1) == y).float().mean()

    assert survivors(grn.as_torch()) > survivors(plain.classifier) + 0.05


@pytest.mark.parametrize("name", VECTORS)
def test_input_densities_are_fitted_to_the_recipes_vector(draw, tiny_recipe, monkeypatch, name):
    data, fitted, mixture_task = (
        draw(1, ["BPSK", "WBFM"], frames=8, length=32),
        [],
        class_mixtures.mixture_task,
    )
    monkeypatch.setattr(
        class_mixtures, "mixture_task", lambda x, *rest: fitted.append(x) or mixture_task(x, *rest)
    )
    recipe = replace(tiny_recipe, input_vector=name, head="softmax", augment=False, min_steps=1)
    train(data, recipe, workers=Workers(None, 1), device="cpu")
    expected = VECTORS[name](torch.tensor(data.x))
    assert len(fitted) == 2
    assert (torch.cat(fitted)[:, None] - expected).abs().amax(2).amin(1).max() < 1e-3


def test_a_vector_for_images_is_refused_for_frames(draw, tiny_recipe):
    with pytest.raises(InputError, match="for frames, choose from profile, iq, amplitude-phase"):
        train(draw(1, frames=8), replace(tiny_recipe, input_vector="pixels"))
