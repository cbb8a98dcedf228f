"""Draws as arrays, frames, summaries and diagnostics."""
