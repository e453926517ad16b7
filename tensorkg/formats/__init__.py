"""Graphs and tables from files, and back. A file for each format."""
