"""One file per method. Each yields its sweeps, and works on any engine."""
