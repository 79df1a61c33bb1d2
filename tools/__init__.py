"""Scripts for working on Lamina, and the writers of model files that they share with the tests."""
