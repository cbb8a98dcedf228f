"""Plots of draws, as plotnine objects, and the model diagram."""
