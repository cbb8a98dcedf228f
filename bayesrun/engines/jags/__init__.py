"""Run JAGS, which pyjags bundles, in worker processes. Each imports this, so it stays empty."""
