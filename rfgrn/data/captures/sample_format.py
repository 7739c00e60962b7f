"""How I and Q are stored in bytes, and their conversion to complex64."""

import re
from dataclasses import dataclass, replace

import numpy as np

from rfgrn.errors import InputError


@dataclass(frozen=True)
class SampleFormat:
    """Interleaved I and Q.

    Attributes
    ----------
    dtype : numpy.dtype
        Of one component, once it is unpacked.
    width : int
        The bytes that one component takes in a file.
    zero : float
        The stored value that stands for 0.
    spare_bits : int
        The top bits of an integer that lie above full scale.
    is_real : bool
        A sample is one component, and has no Q.
    """

    dtype: np.dtype
    width: int
    zero: float = 0.0
    spare_bits: int = 0
    is_real: bool = False

    @classmethod
    def of(cls, dtype: np.dtype | str) -> SampleFormat:
        """The format whose components have this type. Unsigned types have their zero at mid-scale."""
        dtype = np.dtype(dtype)
        return cls(dtype, dtype.itemsize, np.iinfo(dtype).max / 2 if dtype.kind == "u" else 0.0)

    @property
    def real(self) -> SampleFormat:
        """The format of real samples of this type."""
        return replace(self, is_real=True)

    @property
    def name(self) -> str:
        """As `--format` takes it: cu8, cs16, cf32_be, or s16 for real samples."""
        kind = "c" * (not self.is_real) + self.dtype.kind.replace("i", "s")
        return f"{kind}{8 * self.width}{'_be' * (self.dtype.str[0] == '>')}"

    @property
    def sigmf_name(self) -> str:
        """As SigMF spells it: cu8, ci16_le, cf32_be."""
        order = {"|": "", "<": "_le", ">": "_be"}[self.dtype.str[0]]
        return f"{'r' if self.is_real else 'c'}{self.dtype.kind}{8 * self.width}{order}"

    @property
    def n_components(self) -> int:
        return 1 if self.is_real else 2

    @property
    def sample_bytes(self) -> int:
        return self.n_components * self.width

    def unpack(self, raw: np.ndarray) -> np.ndarray:
        """The stored components in an array of bytes, as a vector of `dtype`."""
        if self.width < self.dtype.itemsize:  # packed 24 bits become the top of 32
            wide = np.zeros((len(raw) // self.width, self.dtype.itemsize), np.uint8)
            wide[:, -self.width :] = raw.reshape(-1, self.width)
            raw = wide.reshape(-1)
        return raw.view(self.dtype)

    def scaled(self, stored: np.ndarray, dtype: type[np.floating] = np.float64) -> np.ndarray:
        """Stored components as floats of the same shape. An integer type's full scale becomes 1."""
        if self.dtype.kind == "f":
            return stored.astype(dtype, order="C", copy=False)
        values = stored.astype(dtype, order="C")
        if self.zero:
            values -= self.zero
        values *= 2.0 ** (1 + self.spare_bits - 8 * self.dtype.itemsize)
        return values

    def to_complex(self, stored: np.ndarray, doublings: int = 0) -> np.ndarray:
        """Components in the order I, Q, I, Q as complex64 of shape (n,), times 2 ** `doublings`."""
        with np.errstate(over="ignore", invalid="ignore"):
            if doublings or (self.zero and self.width > 2):  # float32 would lose these before they are scaled
                values = np.ldexp(self.scaled(stored), doublings).astype(np.float32).reshape(-1)
            else:
                values = self.scaled(stored, np.float32).reshape(-1)
        return values.astype(np.complex64) if self.is_real else values.view(np.complex64)


_COMPONENTS = ("u1", "i1", "i2", "u2", "i4", "u4", "f4", "f8")
_ALL = [SampleFormat.of(order + component) for order in "<>" for component in _COMPONENTS]
FORMATS = {sample_format.name: sample_format for sample_format in _ALL}
BLADERF = {"sc16q11": SampleFormat(np.dtype("<i2"), 2, spare_bits=4), "sc8q7": FORMATS["cs8"]}

# URH and NumPy count the bits of I and Q together.
_ALIASES = {
    "complex16u": "cu8",
    "complex16s": "cs8",
    "complex32u": "cu16",
    "complex32s": "cs16",
    "complex64": "cf32",
    "complex128": "cf64",
    "complex": "cf32",
    "cfile": "cf32",
    "c8": "cs8",
    "c16": "cs16",
    "c32": "cs32",
}
_KINDS = {
    **dict.fromkeys(("cu", "uc", "u", "ru", "uint", "cuint", "unsigned"), "cu"),
    **dict.fromkeys(("cs", "sc", "ci", "s", "i", "ri", "int", "cint", "signed"), "cs"),
    **dict.fromkeys(("cf", "fc", "f", "rf", "float", "cfloat"), "cf"),
}


def find_format(name: str) -> SampleFormat | None:
    """The format that `name` spells, or None."""
    name = name.strip().lower().removeprefix(".")
    if bladerf := BLADERF.get(name.replace("_", "")):
        return bladerf
    parts = re.fullmatch(r"([a-z]+)(\d+)[-_]?(le|be)?", _ALIASES.get(name, name))
    if not parts or parts[1] not in _KINDS:
        return None
    return FORMATS.get(f"{_KINDS[parts[1]]}{parts[2]}{'_be' * (parts[3] == 'be' and parts[2] != '8')}")


def parse_format(name: str) -> SampleFormat:
    """The format for any usual spelling, in either letter case: cu8, ci16_le, sc16, fc32, complex64."""
    if sample_format := find_format(name):
        return sample_format
    usual = ", ".join(known for known in FORMATS if not known.endswith("_be"))
    raise InputError(f"{name!r} is not a sample format; use one of {usual}, with _be for big-endian")
