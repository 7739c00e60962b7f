"""``python -m rfgrn.score`` is ``rfgrn score``."""

import sys

from rfgrn.cli import main

main(["score", *sys.argv[1:]])
