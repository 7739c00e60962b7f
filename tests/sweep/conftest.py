from dataclasses import replace

import pytest

import rfgrn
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
    settings = Settings(psr_db=(-25, -12), attack_frames=48, certify_frames=8)
    return rfgrn.run_sweep(exam, {"<script>$x^$é": grn, "=cmd()": softmax}, settings)
