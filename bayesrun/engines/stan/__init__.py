"""Compile Stan programs, and run them through CmdStanPy in a worker process."""

from bayesrun.engines.stan.compiler import available, compiled
from bayesrun.engines.stan.dump import data_file
from bayesrun.engines.stan.sampler import StanSampler
from bayesrun.engines.stan.settings import OPTIONS, PILOT, check_options

__all__ = [
    "OPTIONS",
    "PILOT",
    "StanSampler",
    "available",
    "check_options",
    "compiled",
    "data_file",
]
