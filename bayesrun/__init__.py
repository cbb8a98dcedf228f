"""One Bayesian model, run on JAGS or Stan."""
