"""How good the results are. Each module is a command: ``python -m tools.quality.NAME --help``."""
