"""From rows to emitters: grouping them, their timing, and what their rows say together."""
