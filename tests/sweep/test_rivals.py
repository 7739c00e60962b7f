import csv
import pickle
import threading
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from rfgrn import Dataset, InputError, Rival, Workers, export_onnx, run_sweep, write_report
from rfgrn.cli import main
from rfgrn.data.load import save_dataset
from rfgrn.report.sweep import verdict
from rfgrn.rivals.operators import OPERATORS
from rfgrn.rivals.rival import is_onnx
from rfgrn.sweep.models import prepare_model
from rfgrn.sweep.results import masking_signs
from rfgrn.sweep.settings import WORST, Settings

CLASSES = ("BPSK", "QAM16", "QPSK", "WBFM")
RNG = np.random.default_rng(0)
TEMPLATES = torch.tensor(RNG.normal(size=(4, 2, 32)), dtype=torch.float32)
Y = np.arange(160) % 4
X = TEMPLATES[Y] + torch.tensor(RNG.normal(size=(160, 2, 32)), dtype=torch.float32)
DATA = Dataset(X.numpy(), Y, CLASSES)
QUICK = Settings(("fgsm", "pgd"), (-5,), attack_frames=16, certify_frames=0)


class Matched(nn.Module):
    """A matched filter for `templates`, which runs on any input of their size, in whatever layout."""

    def __init__(self, templates=TEMPLATES, finish=lambda logits: logits):
        super().__init__()
        self.templates, self.finish, self.dropout = nn.Parameter(templates.flatten(1)), finish, nn.Dropout()

    def forward(self, x):
        return self.finish(self.dropout(x.flatten(1)) @ self.templates.T)


def sweep(model, data=DATA, settings=QUICK):
    return run_sweep(data, {"theirs": model}, settings, workers=Workers(jobs=1))


def function(model, data=DATA):
    return prepare_model("theirs", model, data).network.module


LAYOUTS = {
    "(n, 2, 32)": lambda x: x,
    "(n, 1, 2, 32)": lambda x: x[:, None],
    "(n, 32, 2)": lambda x: x.transpose(1, 2),
    "(n, 2, 32, 1)": lambda x: x[..., None],
    "(n, 32, 2, 1)": lambda x: x.transpose(1, 2)[..., None],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_found_by_trying_or_taken_as_declared(layout):
    templates = LAYOUTS[layout](TEMPLATES)
    strict = nn.Sequential(Matched(templates))
    strict.register_forward_pre_hook(
        lambda _, x: torch.testing.assert_close(x[0].shape[1:], templates.shape[1:])
    )
    free = [None if size == 32 else size for size in templates.shape[1:]]
    for model in (strict, Rival(strict, input_shape=free), Matched(templates)):
        torch.testing.assert_close(function(model)(X), Matched().eval()(X).log_softmax(1), atol=1e-3, rtol=0)
    assert layout in prepare_model("theirs", strict, DATA).about


def test_images_go_channels_last_and_are_resized_if_the_model_wants_that():
    templates, y = torch.tensor(RNG.random((4, 3, 8, 8)), dtype=torch.float32), Y[:40]
    module = Matched((templates - templates.mean((1, 2, 3), keepdim=True)).permute(0, 2, 3, 1))
    small = Dataset(templates[y].numpy(), y, ("ant", "bee", "cat", "dog"))
    large = replace(small, x=small.x.repeat(2, 2).repeat(2, 3))
    for data, model in [(small, module), (large, Rival(module, "Ant,BEE,cat,dog", input_shape=(8, 8, 3)))]:
        result = sweep(model, data, Settings(("fgsm",), eps=0.01))
        assert result.models[0].outcome("fgsm", 0.01).correct.tolist() == [True] * 40
    assert any("is resized" in note for note in result.notes)


FINISHES = {
    "log-probabilities": lambda logits: logits.log_softmax(1),
    "softmax": lambda logits: logits.softmax(1),
    "softmax layer": nn.Softmax(1),
    "exponent": lambda logits: logits.log_softmax(1).exp(),
    "after features": lambda logits: (logits.repeat(1, 2), logits.argmax(1), logits.softmax(1)),
    "named": lambda logits: {"loss": logits.sum(), "logits": logits[..., None]},
    "squeezed": lambda logits: logits.squeeze().softmax(1),
}


@pytest.mark.parametrize("finish", FINISHES)
def test_any_kind_of_output_gives_the_logits_own_gradient_even_where_a_softmax_saturates(finish):
    def gradient(module, x):
        return torch.autograd.grad(module(x).log_softmax(1)[:, 1].sum(), x)[0]

    sure, adapted = Matched(10 * TEMPLATES).eval(), function(Matched(10 * TEMPLATES, FINISHES[finish]))
    for x in (X[:8].clone().requires_grad_(), X[:1].clone().requires_grad_()):
        assert sure(x).softmax(1)[0, 1] == 0
        torch.testing.assert_close(gradient(adapted, x), gradient(sure, x), atol=1e-3, rtol=1e-4)


def test_a_softmax_that_cannot_be_undone_gives_no_nan_and_is_called_masked():
    def by_hand(logits):
        weights = 2 ** (logits - logits.amax(1, keepdim=True))
        return weights / weights.sum(1, keepdim=True)

    result = sweep(Matched(1000 * TEMPLATES, by_hand), settings=replace(QUICK, attack_frames=64))
    assert result.models[0].outcome().correct.all() and not result.models[0].is_white_box
    assert "masked" in " ".join(verdict(result))


class Broken(Matched):
    """The same scores, with a gradient of NaN for the frames whose first value is above `least`."""

    def __init__(self, least):
        super().__init__()
        self.least = least

    def forward(self, x):
        offset = (x[:, :1, :1] <= self.least).float()
        return super().forward(x + ((0 * x + offset).sqrt() - offset))


@pytest.mark.filterwarnings("ignore:the model's gradient")
@pytest.mark.parametrize("share", [0.3, 1.0])
def test_nan_gradients_are_named_and_do_not_pass_for_robustness(share, monkeypatch):
    monkeypatch.setattr(
        "rfgrn.sweep.run._surrogate", lambda data, **_: prepare_model("", Matched(), data).network
    )
    result = sweep(Broken(np.quantile(DATA.x[:, 0, 0], 1 - share) - 1e-3))
    (broken,), (sound,) = result.models, sweep(Matched()).models
    assert broken.is_white_box == (share < 0.5)
    assert "not finite" in " ".join([*result.caveats, *masking_signs(result, broken)])
    worst = [model.outcome(WORST, -5).correct.mean() for model in (broken, sound)]
    assert worst[0] <= worst[1] + 0.07 < 0.6


@pytest.mark.filterwarnings("ignore:the model's gradient")
def test_a_frame_that_an_attack_takes_to_nan_is_wrong():
    class Brittle(Matched):
        def forward(self, x):
            is_known = (x.flatten(1)[:, :1] == X[:, 0, 0]).any(1, keepdim=True)
            return super().forward(x) * torch.where(is_known, 1, torch.nan)

    (model,) = sweep(Brittle(), settings=replace(QUICK, psr_db=(-40,))).models
    assert model.outcome().correct.all()
    assert not any(model.outcome(attack, -40).correct.any() for attack in ("noise", "fgsm", "pgd"))


def test_a_module_is_tested_in_evaluation_mode_and_left_as_it_was():
    module = Matched(TEMPLATES.double())
    module.left_over = 2 * module.templates
    (model,) = sweep(module).models
    assert model.outcome().correct.all() and model.outcome(WORST, -5).correct.mean() < 0.8
    assert module.training and module.templates.requires_grad and module.templates.grad is None


def test_an_assumed_order_of_classes_is_said_and_a_wrong_one_refused():
    assert "assumed to be BPSK, QAM16, QPSK, WBFM" in " ".join(verdict(sweep(Matched())))
    with pytest.raises(InputError, match=r"theirs: .* order BPSK,QPSK,QAM16,WBFM; .* --classes"):
        sweep(Matched(TEMPLATES[[0, 2, 1, 3]]))
    with pytest.raises(InputError, match="gives 3 scores an example, for 4 classes"):
        sweep(Matched(TEMPLATES[:3]))


def test_classes_may_be_in_any_order_and_spelling_and_a_wrong_list_is_doubted():
    module = Matched(TEMPLATES[[3, 1, 0]])
    result = sweep(Rival(module, [b"fm", "16-qam", "2psk"]))
    assert result.classes == ("BPSK", "QAM16", "WBFM") and result.models[0].outcome().correct.all()
    assert "assumed" not in " ".join(result.caveats) and "order" not in " ".join(result.caveats)
    assert "would be in the order FM,QAM16,BPSK" in sweep(Rival(module, "BPSK, QAM16, FM")).caveats[0]
    for pasted in ("['FM', 'BPSK']", '["FM","BPSK"]', "[b'FM', b'BPSK']", "{1: 'BPSK', 0: 'FM'}"):
        assert Rival(module, pasted).classes == ("FM", "BPSK")
    for bad in (["16QAM", "QAM16", "FM"], "BPSK", {"BPSK", "QAM16", "FM"}):
        with pytest.raises(InputError, match="different ones, in the order"):
            Rival(module, bad)


def test_luck_is_not_taken_for_another_order():
    for seed in range(10):
        noise = Dataset(np.random.default_rng(seed).normal(size=X.shape).astype("f4"), Y, CLASSES)
        assert "better than a guess" in " ".join(prepare_model("theirs", Matched(), noise).caveats)


def test_random_weights_are_doubted_but_never_refused():
    noisy, doubted = (
        replace(DATA, x=np.float32(DATA.x + 2 * np.random.default_rng(1).normal(size=X.shape))),
        0,
    )
    for seed in range(20):
        untrained = Matched(torch.randn(4, 2, 32, generator=torch.Generator().manual_seed(seed)))
        doubted += "wrong order" in " ".join(prepare_model("theirs", untrained, noisy).caveats)
    assert doubted


@pytest.mark.parametrize("finish", [nn.functional.dropout, lambda logits: logits / logits.max()])
def test_scores_that_depend_on_chance_or_the_batch_are_called_unreliable(finish):
    assert "unreliable" in " ".join(prepare_model("theirs", Matched(finish=finish), DATA).caveats)


def test_what_is_no_module_or_cannot_be_copied_is_refused():
    locked = Matched()
    locked.lock = threading.Lock()
    for model, cause in [(locked, "cannot be copied"), (Matched().state_dict(), "type OrderedDict")]:
        with pytest.raises(InputError, match=f"theirs: .*{cause}"):
            sweep(model)


def test_the_same_weights_in_another_function_have_another_key():
    def key(finish):
        return prepare_model("theirs", Rival(Matched(finish=finish), CLASSES), DATA).network.key

    top = Matched().eval()(X).max().item()
    finishes = [
        lambda logits: logits,
        lambda logits: logits.detach() + (logits - logits.detach()).flip(1),  # only the gradient differs
        lambda logits: logits.clamp(max=top + 1),  # only attacked frames notice
    ]
    assert len(set(map(key, 2 * finishes))) == 3


def test_a_rival_may_have_seen_the_test_frames_unless_it_says_what_it_saw():
    assert "training frames of theirs are not known" in " ".join(verdict(sweep(Matched())))
    assert len(sweep(Matched(), replace(DATA, given_test=np.arange(160) >= 120)).y) == 40
    result = sweep(Rival(Matched(), CLASSES, trained_on=DATA.x[:100]))
    assert len(result.y) == 60 and not result.caveats


def test_longer_frames_are_cut_into_windows_once_the_models_length_is_known():
    def normalising(logits):
        return logits / logits.norm(dim=1, keepdim=True)  # NaN for silence

    longer = replace(DATA, x=np.concatenate([DATA.x, DATA.x, 0 * DATA.x], axis=2))
    with pytest.raises(InputError, match="input_shape"):
        sweep(Matched(), longer)
    result = sweep(Rival(Matched(finish=normalising), input_shape=(2, 32)), longer)
    assert result.models[0].outcome().correct.all() and any("3 windows" in note for note in result.notes)
    with pytest.raises(InputError, match=r"\(n, 3, 32\), which is no known layout of frames"):
        sweep(Rival(Matched(), input_shape=(3, 32)))


def test_certificates_are_made_at_the_scale_of_the_data():
    gated = Matched(finish=lambda logits: logits * (logits.abs() < 1))  # fails at unit power
    result = sweep(gated, replace(DATA, x=1e-3 * DATA.x), replace(QUICK, attacks=(), certify_frames=4))
    assert np.isfinite(result.models[0].certified_psr_db).all()


def test_a_module_that_cannot_be_pickled_stays_in_this_process():
    layer = nn.utils.parametrizations.spectral_norm(nn.Linear(64, 4))
    models = {"theirs": Rival(nn.Sequential(nn.Flatten(), layer), CLASSES)}
    assert run_sweep(DATA, models, QUICK).models[0].is_white_box
    with pytest.raises(InputError, match="theirs: cannot be pickled"):
        run_sweep(DATA, models, QUICK, workers=Workers(jobs=2))


def test_a_model_without_gradients_meets_black_box_attacks_and_the_report_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "rfgrn.sweep.run._surrogate", lambda data, **_: prepare_model("", Matched(), data).network
    )
    names = ("<script>", "=cmd", "$x^$é", "\x1b[2J\udcff")
    opaque = Matched(finish=lambda logits: 100 * (logits / 100).tan().atan()).eval()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            opaque, (X[:2],), tmp_path / "m.onnx", dynamo=False, input_names=["x"], dynamic_axes={"x": [0]}
        )
    monkeypatch.delitem(OPERATORS, "Atan")
    models = {
        "closed": tmp_path / "m.onnx",
        "open": Matched(),
        "detached": Matched(finish=torch.Tensor.detach),
    }
    settings = replace(QUICK, attacks=("pgd", "feature-match"))
    result = run_sweep(replace(DATA, classes=names, name=names[0]), models, settings, workers=Workers(jobs=1))
    closed, _, detached = result.models
    assert closed.attacks == detached.attacks == ("noise", "fgsm-surrogate", "gradient-free")
    assert result.settings.attacks == (*closed.attacks, "pgd")
    assert closed.outcome(WORST, -5).correct.mean() < closed.outcome("noise", -5).correct.mean() - 0.2
    assert "Not run on open, for want of its features: feature matching." in result.notes
    page = write_report(result, tmp_path).read_text(encoding="utf-8")
    for fact in ("not white-box", "upper bound", "at most ", "not run", "since closed gives no gradients"):
        assert fact in page
    assert "(+0.0 points) under the gradient-free attack" in page and page.count("<td>–</td>") == 4
    assert "<script>" not in page and "&lt;script&gt;" in page
    table = csv.DictReader((tmp_path / "classes.csv").read_text(encoding="utf-8").splitlines())
    assert {row["class"] for row in table} == {"<script>", "'=cmd", "$x^$é", r"\x1b[2J\udcff"}
    figure = (tmp_path / "figures" / "confusion-1.svg").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in figure and "$x^$é" in figure and "\x1b" not in figure


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, exam):
    monkeypatch.chdir(tmp_path)
    save_dataset(exam, "d.npz")

    def run(options):
        with pytest.raises(SystemExit) as stop:
            main(f"sweep d.npz --attack pgd --psr -20 --certify-frames 0 --jobs 1 {options}".split())
        return stop.value.code, *capsys.readouterr()

    return run


def test_our_model_swept_as_onnx_gets_the_figures_of_the_original(run, grn, monkeypatch):
    results = []
    monkeypatch.setattr(
        "rfgrn.report.sweep.write_report", lambda result, out, command: results.append(result)
    )
    grn.save("ours.onnx")
    export_onnx(grn, "theirs.bin")
    status, out, _ = run("--model ours.onnx --model theirs.bin --attack-frames 24")
    assert status == 0 and "training frames of theirs are not known" in out and "assumed" not in out
    for ours, theirs in zip(*(model.outcomes for model in results[0].models), strict=True):
        assert np.mean(ours.correct == theirs.correct) > 0.95
    np.testing.assert_allclose(*(model.confidence for model in results[0].models), atol=1e-3)

    status, _, error = run("--model theirs.bin --classes BPSK,QAM16")
    assert status == 1 and "4 scores an example, for 2 classes" in error and not list(Path().glob("sweep-*"))
    assert "--classes is given 1 time(s) for 0" in run("--model ours.onnx --classes BPSK,QAM16")[2]


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize("name", ["m.pt", "m.PTH", "m.onnx", "m.keras", "m.h5"])
def test_a_saved_torch_or_keras_model_is_not_opened_and_gets_the_remedy(run, name):
    torch.save(Trap(), name)
    contents = {"m.PTH": pickle.dumps(Trap(), 0), "m.h5": b"\x89HDF\r\n\x1a\n"}
    Path(name).write_bytes(contents.get(name) or Path(name).read_bytes())
    status, out, error = run(f"--model {name}")
    assert (status, out, error.count("\n")) == (1, "", 1) and "export it to ONNX" in error
    assert is_onnx(Path("missing.ONNX")) and not Path("sprung").exists()
