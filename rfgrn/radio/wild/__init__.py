"""The table of the shipped model's emitters."""
