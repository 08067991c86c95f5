"""The HTML and JSON reports."""
