from pathlib import Path

import pytest

from rfgrn.cli import main


@pytest.fixture
def info(capsys):
    def info(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["info", *arguments])
        return stop.value.code, *capsys.readouterr()

    return info


def test_info_describes_a_raw_capture_once_it_has_the_format(info, iq):
    iq.tofile("a_433.92M.bin")
    status, _, err = info("a_433.92M.bin")
    assert status == 1 and "pass --format cf32" in err
    status, out, _ = info("a_433.92M.bin", "--format", "FC32", "--rate", "2M")
    assert status == 0 and all(
        fact in out for fact in ("4,000 (2 ms)", "2 MS/s", "433.92 MHz", "0.00% clipped")
    )


def test_info_goes_on_past_a_bad_file_and_keeps_labels_as_text(info, iq, write_sigmf):
    Path("a.wav").touch()
    write_sigmf("b", iq.tobytes(), annotations=[{"sample_start": 0, "label": "OOK\x1b[2J"}])
    status, out, err = info(".")
    assert status == 1 and "a.wav: is empty" in out and r"OOK\x1b[2J (1)" in out and "1 of 2" in err
