"""Gaussian processes given their data: kernels, the kriging update, readers of stock models."""
