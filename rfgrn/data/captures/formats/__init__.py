"""Readers of each format of capture. `rfgrn.data.captures.kinds` has their table."""
