"""What NumPy can do with a model and no engine: densities, priors, grids and modes."""
