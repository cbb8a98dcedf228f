"""A model with its data, and draws that know the model they came from."""
