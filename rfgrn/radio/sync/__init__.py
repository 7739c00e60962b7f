"""Demodulation that is told nothing: clocks, carriers and symbols of a batch of frames, in torch."""
