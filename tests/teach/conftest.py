import json

import pytest

from tools.made_up import capture, write_capture

RATE_HZ = 1e6


def write_sigmf(path, device, seed, label, **settings):
    iq, marks = capture(device, seed, **settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    iq.tofile(path.with_suffix(".sigmf-data"))
    annotations = [
        {
            "core:sample_start": start,
            "core:sample_count": stop - start,
            "core:freq_lower_edge": low * RATE_HZ,
            "core:freq_upper_edge": high * RATE_HZ,
        }
        | ({"core:label": label} if label else {})
        for start, stop, low, high in marks
    ]
    metadata = {
        "global": {"core:datatype": "cf32_le", "core:sample_rate": RATE_HZ, "core:version": "1.2.0"},
        "captures": [{"core:sample_start": 0}],
        "annotations": annotations,
    }
    path.with_suffix(".sigmf-meta").write_text(json.dumps(metadata))


@pytest.fixture(scope="session", name="capture")
def capture_fixture():
    return capture


@pytest.fixture(scope="session", name="write_capture")
def write_capture_fixture():
    return write_capture


@pytest.fixture(scope="session", name="write_sigmf")
def write_sigmf_fixture():
    return write_sigmf
