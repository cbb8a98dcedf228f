"""ggs_density against plain geom_density: 30 parameters by 20,000 draws, rendered to PNG."""

import io
import time
from collections.abc import Callable

import matplotlib
import numpy as np
import plotnine as p9

from bayesrun.plots import ggs_density
from bayesrun.results.draws import Draws

REPEATS = 3


def cpu_seconds(make: Callable[[], p9.ggplot]) -> float:
    start = time.process_time()
    make().save(io.BytesIO(), "png", verbose=False)
    return time.process_time() - start


def main() -> None:
    matplotlib.use("agg")
    draws = Draws.from_arrays({"theta": np.random.default_rng(1).beta(8, 18, (4, 5000, 30))})
    frame = draws.tidy()
    size = ggs_density(draws).theme.getp("figure_size")

    def plain() -> p9.ggplot:
        return (
            p9.ggplot(frame, p9.aes("value", color="factor(Chain)"))
            + p9.geom_density()
            + p9.facet_wrap("Parameter", scales="free")
            + p9.theme(figure_size=size)
        )

    pairs = [(cpu_seconds(lambda: ggs_density(draws)), cpu_seconds(plain)) for _ in range(REPEATS)]
    ours, theirs = np.median(pairs, axis=0)
    print(f"ggs_density {ours:.2f} s, geom_density {theirs:.2f} s: {theirs / ours:.1f}x faster")


if __name__ == "__main__":
    main()
