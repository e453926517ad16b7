"""Questions put to any fitted model."""
