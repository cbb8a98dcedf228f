"""A grid model's evidence: an exact sum over its counts, and ever finer rules over the rest."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from bayesrun.arrays import Array
from bayesrun.compiler.numeric.mode import PointDensity
from bayesrun.compiler.numeric.quadrature import Hill, log_integral, product, sinh_rule
from bayesrun.errors import ModelError
from bayesrun.inference.direct import DirectModel
from bayesrun.inference.locate import Region

MAX_NODES = 4_000_000
_REACH = 4.0  # sinh(4) is 27 standard deviations
_FEWEST = 9
# The change between rules that ends refining: it grows with their cost, as jumps converge slowly.
_PRECISE, _PER_NODE, _TOLERATED = 1e-7, 2e-9, 0.02


def log_mass(
    model: DirectModel, log_density: PointDensity, region: Region | None, counts: Sequence[Array]
) -> float:
    """`counts` are the values of each discrete column. `region` is needed if there are others."""
    combinations, smooth = product(counts), ~model.discrete
    if not (dimensions := int(smooth.sum())):
        return float(logsumexp(log_density(combinations)))
    assert region
    hills = [Hill(h.centre[smooth], np.linalg.qr(h.axes[smooth].T, "r").T) for h in region.hills]

    def summed(nodes: Array) -> Array:
        free = np.zeros((len(nodes), model.size))
        free[:, smooth] = nodes
        points = np.repeat(model.natural(free)[:, None], len(combinations), axis=1)
        points[..., model.discrete] = combinations
        terms = log_density(points.reshape(-1, model.size)).reshape(len(nodes), -1)
        total = np.logaddexp.reduce(np.where(np.isfinite(terms), terms, -np.inf), axis=1)
        return total + model.log_jacobian(free)[:, smooth].sum(1)

    sizes = [int((MAX_NODES / len(combinations)) ** (1 / dimensions))]
    while (fewer := int(sizes[0] / 2 ** (1 / dimensions) / 1.1)) >= _FEWEST:
        sizes.insert(0, fewer)
    found: list[float] = []
    reach = _REACH + 2 * (len(hills) > 1)  # narrow hills must cover the valleys between them
    for size in sizes if len(sizes) > 1 else ():
        with np.errstate(all="ignore"):
            found.append(float(log_integral(summed, hills, sinh_rule(size, reach))))
            enough = _PRECISE + _PER_NODE * size**dimensions * len(combinations)
            if len(found) > 2 and np.ptp(found[-3:]) < enough:
                break
    if not found or not abs(found[-1] - found[-2]) < _TOLERATED:
        raise ModelError(
            f"The evidence did not settle on a grid of up to {MAX_NODES:,} points.\n"
            "Use model.fit(data).log_evidence()."
        )
    return found[-1]
