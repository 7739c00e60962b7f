"""Accuracy against SNR, clean and under attack, as data."""
