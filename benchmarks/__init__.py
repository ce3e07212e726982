"""Times each op beside its rivals. Run `make bench`."""
