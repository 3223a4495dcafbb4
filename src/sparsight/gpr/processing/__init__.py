"""Processing steps: pure functions from a radargram to a radargram."""
