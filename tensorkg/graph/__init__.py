"""The labelled tensor, its readers and its splits."""
