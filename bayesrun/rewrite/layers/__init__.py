"""Optional passes on a model's latent layers: integrated out, or sampled on a better scale."""
