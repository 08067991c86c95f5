"""Plans over a recording, and scores the plans."""
