import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import signal

import rfgrn
from rfgrn.data.dataset import Dataset
from rfgrn.data.noise import padded, passed, white_noise
from rfgrn.errors import InputError
from rfgrn.grn.model_file import read_model
from rfgrn.radio.tuning import FRAME_LENGTH
from rfgrn.report.sweep import verdict, write_report
from rfgrn.sweep import EndToEnd, Outcome, Settings, end_to_end, run_end_to_end
from rfgrn.sweep.cells import Families

LIGHT = Settings(("fgsm",), psr_db=(-20,), attack_frames=4, certify_frames=0)
ONE = rfgrn.Workers(jobs=1)
COMMAND = (
    "sweep --model shipped --snr -25,24 --signals 1 --attack fgsm --psr -60,3 --attack-frames 0 --jobs 1"
)


@pytest.fixture(scope="module")
def shipped():
    return read_model(None, "cpu")


@pytest.fixture
def two_classes(monkeypatch):
    monkeypatch.setattr(end_to_end, "EMITTERS", {"BPSK": None, "GFSK": None})


def table(path):
    return list(csv.DictReader(Path(path).open(encoding="utf-8")))


def tuned_bpsk(rng, snr_db):
    """A frame whose power is `snr_db` over the noise in a third of the band."""
    symbols = signal.resample_poly(rng.choice([-1.0, 1.0], FRAME_LENGTH // 4), 4, 1, window=("kaiser", 2))
    iq = symbols / symbols.std() + 10 ** (-snr_db / 20) * passed(white_noise(FRAME_LENGTH, rng))
    return padded(iq, FRAME_LENGTH)


@pytest.mark.parametrize("label", ["QPSK", "GFSK"])
def test_a_generated_signal_has_the_stated_snr_in_its_own_band(label):
    samples, box = end_to_end.generated_capture(np.random.default_rng(0), label, 8000, 9.0)
    noise = np.mean(abs(samples[: box.start - 100]) ** 2)
    power = np.mean(abs(samples[box.start : box.stop]) ** 2) - noise
    assert 10 * np.log10(power / (noise * box.bandwidth)) == pytest.approx(9, abs=0.7)


def test_a_recorded_frame_lies_in_white_noise_at_the_stated_snr():
    rng = np.random.default_rng(0)
    samples, box = end_to_end.recorded_capture(rng, tuned_bpsk(rng, 15), 15, 12)
    noise, during = np.mean(abs(samples[: box.start]) ** 2), samples[box.start : box.stop]
    power = np.mean(abs(during) ** 2) - noise
    assert 10 * np.log10(power / (noise * box.bandwidth)) == pytest.approx(12, abs=1.2)
    cycles, density = signal.welch(during, nperseg=256, return_onesided=False, detrend=False)
    apart = abs((cycles - box.offset + 0.5) % 1 - 0.5)
    for beside in ((apart > 0.2) & (apart < 0.25), apart > 0.3):  # within the tuner's passband, and past it
        assert density[beside].mean() == pytest.approx(noise, rel=0.25)


def test_a_family_has_the_sum_of_its_classes():
    families = Families(torch.nn.Identity(), ["BPSK", "GFSK", "QPSK", "my remote"])
    summed = families(torch.tensor([[0.3, 0.4, 0.2, 0.1]]).log()).exp()[0].tolist()
    assert dict(zip(families.names, summed, strict=True)) == pytest.approx(
        {"psk": 0.5, "fsk": 0.4, "my remote": 0.1}
    )


def test_one_unlucky_level_does_not_move_a_threshold():
    right = np.arange(20) < np.array([4, 18, 20, 17, 20])[:, None]
    snr_db, names = np.repeat([0.0, 3, 6, 9, 12], 20), np.full(100, "")
    model = EndToEnd(
        "", "", names, names, snr_db, {"found": (Outcome("none", None, np.arange(100), right.ravel()),)}
    )
    assert model.threshold_db("found", 0.9) == 3
    assert model.threshold_db("found", 0.9, snr_db < 3) is None


def test_the_shipped_model_is_swept_end_to_end_and_resumes(run, two_classes, monkeypatch):
    cells, compute = [], end_to_end._cell

    def counted(*arguments):
        cells.append(arguments)
        if len(cells) == 2:
            raise KeyboardInterrupt
        return compute(*arguments)

    monkeypatch.setattr(end_to_end, "_cell", counted)
    monkeypatch.setattr(end_to_end, "_CELL_SIZE", 4)
    assert run(COMMAND)[0] == 130
    status, out, _ = run(COMMAND)
    assert status == 0 and len(cells) == 3
    assert out.startswith("With the model shipped, from 24 dB SNR") and "100% of signals are found" in out

    results = table("sweep-report/results.csv")
    assert ",".join(results[0]) == "model,attack,psr_db,snr_db,n,accuracy,ci_low,ci_high,eps"
    right = {(row["attack"], row["psr_db"], row["snr_db"]): float(row["accuracy"]) for row in results}
    assert right["none", "", "-25"] == 0
    assert right["none", "", "24"] >= right["worst-case", "-60", "24"] >= 0.5 > right["worst-case", "3", "24"]
    found = {
        (row["length"], row["snr_db"]): row["accuracy"]
        for row in table("sweep-report/end-to-end.csv")
        if (row["measure"], row["class"]) == ("found", "BPSK")
    }
    assert (found["short", "-25"], found["long", "24"]) == ("0", "1")
    assert Path("sweep-report/report.html").read_text(encoding="utf-8").count("<img") == 3


def test_recordings_gain_a_detection_curve(shipped, tmp_path):
    rng = np.random.default_rng(0)
    x = np.stack([tuned_bpsk(rng, 16) for _ in range(2)])
    data = Dataset(x, np.zeros(2, int), ("BPSK",), tuned=True, own_snr_db=np.full(2, 16.0))
    result = rfgrn.run_sweep(data, {"shipped": shipped}, LIGHT, workers=ONE)
    (model,) = result.end_to_end
    assert model.curve(model.outcome("found"))[15].value == 1
    assert (model.outcome("family").correct <= model.outcome("found").correct).all()
    assert not result.misfits and any("90% detection takes" in sentence for sentence in verdict(result))
    write_report(result, tmp_path)
    assert {row["measure"] for row in table(tmp_path / "end-to-end.csv")} == {"found", "family", "class"}


def test_the_verdict_opens_with_a_model_that_does_not_suit_the_data(shipped, grn, draw):
    frames = draw(0, ["BPSK"], frames=1)
    result = rfgrn.run_sweep(frames, {"shipped": shipped}, LIGHT, workers=ONE)
    assert verdict(result)[0].startswith("shipped does not suit")
    x = tuned_bpsk(np.random.default_rng(0), 16)[None]
    tuned = Dataset(x, np.zeros(1, int), ("BPSK",), np.full(1, 16.0), tuned=True)
    assert verdict(rfgrn.run_sweep(tuned, {"mine": grn}, LIGHT, workers=ONE))[0].startswith(
        "mine does not suit"
    )


def test_what_cannot_be_swept_end_to_end_is_refused(shipped, grn, run):
    renamed = replace(shipped, classes=[f"remote {n}" for n in range(len(shipped.classes))])
    for model, options, cause in [
        (grn, {}, "not taught on tuned signals"),
        (renamed, {}, "none of its classes"),
        (shipped, {"snr_db": [np.nan]}, "SNR is"),
        (shipped, {"signals": 0}, "signals is 0"),
        (shipped, {"settings": replace(LIGHT, attacks=("universal",))}, "choose other attacks"),
        (shipped, {"settings": replace(LIGHT, certify_frames=5)}, "certificates"),
    ]:
        with pytest.raises(InputError, match=cause):
            run_end_to_end({"mine": model}, **options)
    status, _, error = run("sweep --signals 2")
    assert status == 1 and "--signals" in error
