"""Other people's classifiers, as torch modules that a sweep can attack."""
