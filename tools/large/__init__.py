"""Exports large models, and checks Lamina on them."""
