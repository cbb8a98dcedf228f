"""A model's diagram: its graph, the arrangement of that graph on a page, and the drawing."""
