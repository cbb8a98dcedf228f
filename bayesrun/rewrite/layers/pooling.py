"""Whether JAGS gains from losing a layer that it could update by exact Gibbs steps.

Those steps are several times cheaper than slice sampling the marginal. They mix badly only when
the groups could all be nearly alike, which a classical test of their differences shows.
"""

from scipy.special import fdtrc

_FEW_DIFFERENCES = 1.5
_UNLIKELY = 1e-4


def could_be_alike(ratio: float, between: float, within: float = 1e6) -> bool:
    """From an F ratio of the variance between groups to their errors', with degrees of freedom."""
    return not (ratio > _FEW_DIFFERENCES and fdtrc(between, within, ratio) < _UNLIKELY)
