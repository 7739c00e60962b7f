"""Whole captures with their truth: many transmitters at once, through a flawed receiver.

The detector learns from these scenes alone, so they define what counts as one transmission.
"""

from rfgrn.radio.scenes.scene import ARTEFACTS, Scene, Source
from rfgrn.radio.scenes.traffic import generate_scene

__all__ = ["ARTEFACTS", "Scene", "Source", "generate_scene"]
