"""Files to labelled vectors; transforms; splits."""
