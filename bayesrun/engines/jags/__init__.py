"""Run JAGS, which pyjags bundles, in worker processes."""

from bayesrun.engines.jags.dump import data_file
from bayesrun.engines.jags.sampler import JagsSampler, available, warm
from bayesrun.engines.jags.settings import OPTIONS, check_options

__all__ = ["OPTIONS", "JagsSampler", "available", "check_options", "data_file", "warm"]
