"""Passes that make the likelihood cheaper to compute, or easier to explore."""

from bayesrun.rewrite.contract import Pass
from bayesrun.rewrite.likelihood.group_means import split_group_means
from bayesrun.rewrite.likelihood.least_squares import reduce_normal_rows
from bayesrun.rewrite.likelihood.merging import merge_rows
from bayesrun.rewrite.likelihood.rotation import rotate_coefficients
from bayesrun.rewrite.likelihood.survival import integrate_out_survival

PASSES: tuple[Pass, ...] = (
    integrate_out_survival,
    reduce_normal_rows,
    merge_rows,
    split_group_means,
    rotate_coefficients,
)
