"""Random calls of every family, timed beside the best alternative."""
