"""How the time to load and plan a model grows with its layers."""
