"""``python -m rfgrn.sweep`` is ``rfgrn sweep``."""

import sys

from rfgrn.cli import main

main(["sweep", *sys.argv[1:]])
