"""Slow, obvious float64 versions of each op. They share no code with the product."""
