from dataclasses import replace
from functools import partial

import pytest

import rfgrn
from rfgrn import attacks
from rfgrn.grn.recipe import SURROGATES
from rfgrn.sweep.attacks import METHODS
from rfgrn.sweep.settings import Settings


@pytest.fixture(scope="session")
def light():
    return Settings(("fgsm",), psr_db=(-20,), attack_frames=20, certify_frames=0)


@pytest.fixture(scope="session")
def exam(draw):
    return draw(2, frames=15)


@pytest.fixture(scope="session")
def result(grn, lessons, exam, tiny_recipe):
    """Every attack on two models, whose names would be markup, a formula and mathematics."""
    softmax = rfgrn.GRN(replace(tiny_recipe.baseline(), min_steps=30)).fit(lessons)
    settings = Settings(psr_db=(-25, -12), attack_frames=48, certify_frames=4)
    with pytest.MonkeyPatch.context() as patch:  # tests/attacks has them at full strength
        patch.setitem(SURROGATES, "frames", replace(SURROGATES["frames"], min_steps=30))
        patch.setattr(attacks, "fit_universal", partial(attacks.fit_universal, steps=10))
        for name, effort in {
            "carlini-wagner": {"steps": 8, "searches": 2},
            "gradient-free": {"steps": 15},
        }.items():
            patch.setitem(
                METHODS, name, METHODS[name]._replace(attack=partial(METHODS[name].attack, **effort))
            )
        models = {"<script>$x^$é": grn, "=cmd()": softmax}
        return rfgrn.run_sweep(exam, models, settings, workers=rfgrn.Workers(jobs=1))
