from dataclasses import replace

import numpy as np

import rfgrn
from rfgrn.grn.training.fit import train
from rfgrn.sweep.settings import Settings


def test_a_sweep_of_tuned_frames_makes_its_snr_axis_and_spares_padding(draw, tiny_recipe):
    drawn = draw(1, ["BPSK", "WBFM"], frames=12, snr_db=[30])
    x = drawn.x.copy()
    x[::2, :, 48:] = 0
    data = replace(drawn, x=x, snr_db=None, groups=None, tuned=True, own_snr_db=np.where(drawn.y, 7.0, 13.0))
    recipe = replace(tiny_recipe.baseline(), min_steps=10, attack_weight=0, tuning_share=0)
    model = train(data.subset(np.flatnonzero(np.arange(24) % 4 < 2)), recipe)
    attacked = []
    model.classifier.network.register_forward_pre_hook(lambda _, inputs: attacked.append(inputs[0].detach()))

    settings = Settings(("fgsm", "feature-match"), (-10,), attack_frames=4, certify_frames=0)
    result = rfgrn.run_sweep(data, {"model": model}, settings)
    assert [result.snr_db[result.y == label].max() for label in (0, 1)] == [12, 6]
    assert any("noise was added" in note for note in result.notes)
    assert any("From 9 dB up" in caveat for caveat in result.caveats)
    assert any((frames[:, :, 48:] == 0).all() and frames.any() for frames in attacked)
