"""Readers for other tools' files."""
