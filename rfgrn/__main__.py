"""``python -m rfgrn`` is ``rfgrn``."""

from rfgrn.cli import main

main()
