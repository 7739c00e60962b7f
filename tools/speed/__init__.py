"""Time every feature beside its peer or a floor. docs/speed.md has the method."""
