"""What each stage learns: from a batch to its losses."""
