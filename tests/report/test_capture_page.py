import re
from dataclasses import replace

import numpy as np
import pytest

from rfgrn.data.captures.open import from_array
from rfgrn.data.captures.quantities import format_hz
from rfgrn.radio.box import Box
from rfgrn.report import capture_page
from rfgrn.report.capture_page import CapturePage, draw
from rfgrn.report.plots import waterfall_plot
from rfgrn.report.text import seconds
from rfgrn.score.results import Candidate
from rfgrn.score.run import score_recording
from rfgrn.score.views import close_up, waterfall


@pytest.fixture(scope="module")
def scored(make, two_bursts):
    recording = from_array(two_bursts, rate_hz=1e6)
    return recording, score_recording(recording, make.any_name)


def html(recording, *results):
    page = CapturePage()
    for result in results:
        page.add(result, draw(recording, result))
    return page.html()


def test_the_page_is_self_contained_and_its_links_lead_somewhere(scored):
    recording, result = scored
    odd = replace(result.signals[0], label="<b>x", runners_up=(Candidate("<b>y", 0.1),))
    page = html(recording, result, replace(result, signals=(odd,)))
    links = [link for link in re.findall(r'(?:href|src)="([^"]*)"', page) if not link.startswith("data:")]
    assert links and all(f'id="{link.removeprefix("#")}"' in page for link in links)
    assert page.count('class="box"') == page.count("Runners-up") == 3 and "<b>" not in page


def test_boxes_sit_on_their_signals(scored, two_bursts):
    _, result = scored
    power_db = waterfall(two_bursts, [])
    plot = waterfall_plot(power_db, result, dict(enumerate(result.signals)))
    rows, columns = np.nonzero(power_db[::-1] > -6)
    x, y = columns * plot.x.pixels / power_db.shape[1], (rows + 1) * plot.y.pixels / len(power_db)
    inside = [(abs(x - f.left - f.width / 2) <= f.width / 2) & (abs(y - f.top - f.height / 2) <= f.height / 2)
              for f in plot.frames]  # fmt: skip
    assert np.any(inside, axis=0).mean() > 0.95 and np.any(inside, axis=1).all()


def test_a_short_burst_shows_in_a_huge_capture_of_which_little_is_read(make):
    noise, burst, at, counts = make.scene([], 2**16), make.scene([(0, 2**16, 0.25)], 2**16), 10**9 + 7, []

    class Huge:
        def __len__(self):
            return 5 * 2**30

        def __getitem__(self, span):
            counts.append(span.stop - span.start)
            return (burst if at <= span.start < at + 2000 else noise)[: counts[-1]]

    power_db = waterfall(Huge(), [Box(at, at + 2000, 0.25, 0.07)])
    row, column = np.unravel_index(power_db.argmax(), power_db.shape)
    assert (row / len(power_db) - 0.5, column / power_db.shape[1]) == pytest.approx((0.25, 0.186), abs=0.03)
    assert np.median(power_db) < -20 and sum(counts) < 4e6


def test_the_frequency_trace_of_fsk_rests_on_its_tones(scored, two_bursts):
    view = close_up(two_bursts, replace(scored[1].signals[0], symbol_rate=0.05))
    assert view.kind == "frequency" and np.quantile(view.trace, [0.2, 0.8]) == pytest.approx(
        [-0.02, 0.02], abs=0.005
    )


@pytest.mark.parametrize(
    ("label", "family", "kind"),
    [("QPSK", "psk", "constellation"), ("PAM4", "ook-ask", "constellation"), ("OOK", "ook-ask", "envelope")],
)
def test_each_family_gets_its_view(scored, two_bursts, label, family, kind):
    assert close_up(two_bursts, replace(scored[1].signals[0], label=label, family=family)).kind == kind


@pytest.mark.parametrize("family", ["psk", "fsk", "unknown"])
def test_any_box_can_be_drawn(scored, family):
    recording, result = scored
    shapes = [(0, 8, 0.0, 1.0), (99_990, 10, -0.5, 0.3), (0, 100_000, 0.4999, 1e-5), (500, 40, 0.1, 1e-3)]
    signals = tuple(
        replace(result.signals[0], family=family, start_sample=a, n_samples=n, offset=f, bandwidth=b)
        for a, n, f, b in shapes
    )
    page = html(recording, replace(result, signals=signals, sample_rate_hz=None))
    assert page.count("Runners-up") == 4 and not re.search(r"[ M](nan|inf)\b", page)


@pytest.mark.parametrize("length", [2, 3, 70])
def test_the_shortest_captures_can_be_drawn(make, length):
    recording = from_array(make.scene([], length))
    assert "No signals" in html(recording, score_recording(recording, make.any_name))


def test_the_page_stays_small_and_keeps_the_strongest(scored, monkeypatch):
    recording, result = scored
    monkeypatch.setattr(capture_page, "MOST_DRAWN", 1)
    crowd = replace(result, signals=tuple(replace(result.signals[0], snr_db=n / 100) for n in range(3000)))
    page = html(recording, crowd, crowd)
    assert len(page) < 1e6 and page.count("Runners-up") == 12 and 'id="c1-3000-plots"' in page
    assert 'id="c2-3000"' in page


def test_quantities_round_into_the_next_unit():
    assert (format_hz(999.9, digits=3), format_hz(0.5, digits=3), seconds(0.00099999), seconds(4000)) == (
        "1 kHz",
        "0.5 Hz",
        "1 ms",
        "4,000 s",
    )


@pytest.mark.parametrize("length", [100_000, 4_000_000])
def test_a_waterfall_shows_a_tone_when_and_where_it_is(make, length):
    iq = make.scene([], length)
    iq[length // 2 :] += np.resize(1j ** np.arange(4), length // 2)
    power_db = waterfall(iq, [])
    row = power_db[3 * len(power_db) // 4]
    assert row[:415].max() < -35 and row[425:].min() > -1
