"""Nothing that a file says makes rfgrn read or write outside its folder."""

import json
import stat
import sys
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from rfgrn.data.captures.annotate import write_annotations
from rfgrn.data.captures.open import open_recordings
from rfgrn.data.load import load_dataset
from rfgrn.errors import InputError
from tools.fuzzing.targets import targets
from tools.fuzzing.writers import sigmf_meta, tar_bytes, tone, write_folder, zip_bytes

OURS, SECRET = tone(300), -tone(300)
PAIR = {"a.sigmf-meta": sigmf_meta(), "a.sigmf-data": OURS.tobytes()}


@pytest.fixture(autouse=True)
def outside(tmp_path, monkeypatch):
    """Tests work in `in`. Beside it lie recordings, which must stay all that is there."""
    files = {"in.sigmf-meta": sigmf_meta(), "in.sigmf-data": SECRET.tobytes()}
    write_folder(tmp_path, files)
    (tmp_path / "in").mkdir()
    monkeypatch.chdir(tmp_path / "in")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "in"))
    yield tmp_path / "in.sigmf-data"
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.name != "in"} == files


@pytest.mark.parametrize("pack", [tar_bytes, zip_bytes])
@pytest.mark.parametrize("absolute", [False, True])
def test_a_members_name_is_only_a_name(pack, absolute, outside):
    base = outside.with_suffix("") if absolute else "../in"
    Path("x.sigmf").write_bytes(pack({f"{base}{name[1:]}": content for name, content in PAIR.items()}))
    assert np.array_equal(open_recordings("x.sigmf")[0].segments[0].samples[:], OURS)


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE, tarfile.FIFOTYPE])
def test_links_and_devices_in_a_tar_are_left_out(kind, outside):
    link = {"type": kind, "linkname": str(outside)}
    files = {"x.sigmf": PAIR | {"a.sigmf-data": link}, "x.coco": {"a": link}, "x.tar": {"a.pkl": link}}
    write_folder(".", {name: tar_bytes(members) for name, members in files.items()})
    for read, name in ((open_recordings, "x.sigmf"), (open_recordings, "x.coco"), (load_dataset, "x.tar")):
        with pytest.raises(InputError, match=r"lacks the data file|holds 0 files|without a RadioML"):
            read(name)


def test_a_link_in_a_zip_is_left_out(outside):
    link = zipfile.ZipInfo("a.sigmf-data")
    link.external_attr = stat.S_IFLNK << 16
    Path("x.sigmf").write_bytes(zip_bytes({"a.sigmf-meta": sigmf_meta(), link: str(outside)}))
    with pytest.raises(InputError, match="lacks the data file"):
        open_recordings("x.sigmf")


@pytest.mark.parametrize("name", ["../in.sigmf-data", "..\\in.sigmf-data", "{}", "..", "."])
def test_a_dataset_is_a_bare_name(name, outside):
    meta = {"a.sigmf-meta": sigmf_meta(dataset=name.format(outside))}
    write_folder(".", meta | {"x.sigmf": tar_bytes(meta)})
    for path in ("a.sigmf-meta", "x.sigmf"):
        with pytest.raises(InputError, match="bare name"):
            open_recordings(path)


@pytest.mark.parametrize("name", ["../in", "{}", "a/../../in", ".", "", "./", ".sigmf-meta"])
def test_a_collection_lists_only_what_is_in_its_folder(name, outside):
    streams = [[name.format(outside.with_suffix("")), ""]]
    Path("c.sigmf-collection").write_text(json.dumps({"collection": {"core:streams": streams}}))
    with pytest.raises(InputError, match="outside its folder"):
        open_recordings(Path("c.sigmf-collection").absolute())


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_annotations_are_not_written_through_a_broken_link():
    OURS.tofile("a.cf32")
    Path("a.sigmf-meta").symlink_to("../planted")
    with pytest.raises(InputError, match="broken link"):
        write_annotations(open_recordings("a.cf32")[0], [], generator="rfgrn")


@pytest.mark.parametrize("way", ["link", "soft link to a link", "storage", "virtual"])
@pytest.mark.parametrize(
    ("name", "key", "read"),
    [
        ("radioml2018", "X", load_dataset),
        ("hisarmod-mat", "data_save", load_dataset),
        ("mat73", "x", open_recordings),
    ],
)
def test_hdf5_reads_no_other_file(way, name, key, read, outside):
    target = targets()[name]
    write_folder(".", target.beside | {target.name: target.seed, "other.h5": target.seed})
    with h5py.File(target.name, "r+") as file:
        shape, dtype = file[key].shape, file[key].dtype
        del file[key]
        file["far"] = h5py.ExternalLink("other.h5", key)
        if way == "storage":
            file.create_dataset(key, shape, dtype, external=str(outside))
        elif way == "virtual":
            layout = h5py.VirtualLayout(shape, dtype)
            layout[:] = h5py.VirtualSource("other.h5", key, shape)
            file.create_virtual_dataset(key, layout)
        else:
            file[key] = h5py.ExternalLink("other.h5", key) if way == "link" else h5py.SoftLink("/far")
    with pytest.raises(InputError, match=r"as a link|no array of samples"):
        read(target.name)
