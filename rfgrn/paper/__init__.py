"""The GRN paper's experiments, rerun. Start at `run.py`."""
