import gzip
import struct

import numpy as np
import pytest

from rfgrn import InputError, load_dataset

PIXELS = np.random.default_rng(0).integers(256, size=(9, 3, 32, 32), dtype=np.uint8)
LABELS = [2, 0, 1, 1, 0, 2, 2, 1, 0]


def write_idx(path, array):
    content = struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


@pytest.mark.parametrize("pattern", ["{}-{}-idx{}-ubyte.gz", "{}-{}.idx{}-ubyte", "X-{}-{}-IDX{}-UBYTE"])
def test_idx_files_load_under_their_usual_names(tmp_path, pattern):
    for part, rows in (("train", slice(0, 6)), ("t10k", slice(6, 9))):
        write_idx(tmp_path / pattern.format(part, "images", 3), PIXELS[rows, 0, :28, :20])
        write_idx(tmp_path / pattern.format(part, "labels", 1), np.uint8(LABELS[rows]))
    data = load_dataset(tmp_path)
    np.testing.assert_allclose(data.x, PIXELS[:, :1, :28, :20] / 255, rtol=1e-6)
    assert data.y.tolist() == LABELS and data.given_test.sum() == 3
    assert len(load_dataset(tmp_path / pattern.format("t10k", "images", 3))) == 3
    (tmp_path / pattern.format("train", "labels", 1)).unlink()
    with pytest.raises(InputError, match=r"lacks the file of .*train-labels"):
        load_dataset(tmp_path)


def test_an_idx_header_cannot_claim_all_memory(tmp_path):
    write_idx(tmp_path / "train-labels-idx1-ubyte", np.uint8(LABELS))
    (tmp_path / "train-images-idx3-ubyte").write_bytes(struct.pack(">2xBB3I", 8, 3, 2**31, 2**31, 2**31))
    with pytest.raises(InputError, match="over the limit"):
        load_dataset(tmp_path)
