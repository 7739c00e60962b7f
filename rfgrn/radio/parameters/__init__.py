"""Measuring a transmission's parameters, in NumPy. `estimators.py` says which estimator serves which class."""

from rfgrn.lazy import exports

_HOMES = {
    "Measurement": "rfgrn.radio.parameters.measurement",
    "demodulate": "rfgrn.radio.parameters.estimators",
    "measure": "rfgrn.radio.parameters.estimators",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
