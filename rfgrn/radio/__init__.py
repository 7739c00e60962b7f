"""Signal processing on arrays: synthesis, detection, tuning and synchronisation."""

from rfgrn.lazy import exports

_HOMES = {
    "MODULATIONS": "rfgrn.radio.synthesis.modulators",
    "Box": "rfgrn.radio.box",
    "Link": "rfgrn.radio.link",
    "Scene": "rfgrn.radio.scenes",
    "Source": "rfgrn.radio.scenes",
    "canonical_name": "rfgrn.radio.names",
    "family": "rfgrn.radio.names",
    "find_signals": "rfgrn.radio.detection",
    "generate_scene": "rfgrn.radio.scenes",
    "raised_cosine": "rfgrn.radio.synthesis.pulses",
    "root_raised_cosine": "rfgrn.radio.synthesis.pulses",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
