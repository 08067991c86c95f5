"""Recordings of every kind, read as one `Drive` type."""
