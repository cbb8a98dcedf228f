"""NumPy on a bound model: densities, simulation, starting values, grids and modes."""
