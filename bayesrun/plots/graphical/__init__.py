"""The stages of a model diagram: its structure, its labels and its placement."""
