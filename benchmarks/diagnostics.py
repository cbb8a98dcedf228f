"""R-hat, bulk ESS and tail ESS: bayesrun's diagnosis against ArviZ's array functions."""

import time

import numpy as np
from arviz_stats.base import array_stats

from bayesrun.results.diagnostics import diagnose
from bayesrun.results.draws import Draws


def main() -> None:
    for shape in [(4, 1000, 1), (4, 1000, 30), (4, 10_000, 30), (4, 1000, 1000)]:
        values = {"x": np.random.default_rng(1).normal(size=shape)}
        layouts = Draws.from_arrays(values).layouts
        by_cell = np.moveaxis(values["x"], 2, 0).copy()
        start = time.process_time()
        diagnose(values, layouts, {}, None)
        middle = time.process_time()
        array_stats.rhat(by_cell)
        array_stats.ess(by_cell, method="bulk")
        array_stats.ess(by_cell, method="tail", prob=(0.05, 0.95))
        ours, theirs = middle - start, time.process_time() - middle
        print(f"{shape}: bayesrun {ours:.3f} s, ArviZ {theirs:.3f} s: {theirs / ours:.1f}x faster")


if __name__ == "__main__":
    main()
