"""Judging models: criteria, Bayes factors, predictive checks, and one engine against the other."""
