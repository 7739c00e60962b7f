"""What the readers of data sets, captures and models share: limits, archives, and safe decoding."""
