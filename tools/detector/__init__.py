"""Training the signal detector on generated scenes."""
