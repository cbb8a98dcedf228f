"""Run program text on arrays and return arrays. Nothing here sees a spec."""
