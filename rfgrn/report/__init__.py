"""The results of a sweep, of scoring and of the paper's experiments, as figures, tables and pages."""
