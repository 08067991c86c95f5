"""Training labels: made by rule or by a model, stored, and reviewed."""
