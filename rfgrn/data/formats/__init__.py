"""One module for each data set format, with `recognises(path, head)` and `read(path)`."""
