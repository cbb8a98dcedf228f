"""Run JAGS, which pyjags bundles, in worker processes."""

from bayesrun.engines.jags.dump import data_file
from bayesrun.engines.jags.sampler import JagsSampler, available, warm
from bayesrun.engines.jags.settings import check_options

__all__ = ["JagsSampler", "available", "check_options", "data_file", "warm"]
