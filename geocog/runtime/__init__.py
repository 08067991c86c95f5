"""Bundles, back ends and the decoder."""
