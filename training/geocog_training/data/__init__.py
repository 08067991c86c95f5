"""From drives and conversations to batches."""
