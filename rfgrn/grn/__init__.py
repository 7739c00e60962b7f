"""The geometrically robust network: soft labels, training, the MAP head and the model file."""
