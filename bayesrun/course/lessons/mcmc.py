import numpy as np
import plotnine as p9
from scipy import stats

import bayesrun as br
from bayesrun.course import Lesson, example

lesson = Lesson(
    "Markov chains",
    """A Metropolis chain needs only the posterior's height, which `log_density` gives. It proposes
    a nearby value, always moves there if that is higher, and sometimes if it is lower. In the long
    run it visits each value in proportion to its posterior probability. The chain below is nine
    lines of the script at the end of this lesson.""",
)
model = br.Model.from_file(example("globe.jags"))
data = {"w": 6, "n": 9}

rng = np.random.default_rng(1)
p, visited = 0.5, []
height = model.log_density({"p": p}, data)
for _ in range(3000):
    proposal = rng.normal(p, 0.3)
    new_height = model.log_density({"p": proposal}, data)  # -inf outside 0 to 1
    if np.log(rng.random()) < new_height - height:
        p, height = proposal, new_height
    visited.append(p)

chain = {"p": np.array([visited])}
lesson.figure(br.ggs_traceplot(chain), "3,000 steps of the chain, for 6 waters in 9 tosses.")
lesson.figure(
    br.ggs_density(chain) + p9.stat_function(fun=stats.beta(7, 4).pdf, linetype="dashed"),
    "Where it went, with the exact posterior dashed.",
)
batches = np.reshape(visited, (30, -1)).mean(axis=1)  # long stretches are nearly independent
error = batches.std(ddof=1) / np.sqrt(30)
lesson.check("Metropolis", {"mean of p": (np.mean(visited), 0.63636, 4 * error)})

lesson.section("The engines", "JAGS and Stan do the same job with cleverer moves.")
fits = [model.fit(data, backend=backend, seed=1) for backend in lesson.backends]
lesson.compare(fits, {"p": (0.63636, 0.13887)})

lesson.say("And with four times the data, 24 waters in 36 tosses:")
data = {"w": 24, "n": 36}
fits = [model.fit(data, backend=backend, seed=1) for backend in lesson.backends]
lesson.compare(fits, {"p": (0.65789, 0.07597)})

lesson.section(
    "Choosing the settings",
    """The published fit of 24 in 36 ran four Stan chains for 1,000 warm-up iterations and 3,000
    draws, with `adapt_delta` at 0.95. `cache=` stores the fit, so a second run reads it back. The
    published figures have two decimals, and a Monte Carlo error of their own.""",
)
backend = fits[-1].backend
fit = model.fit(
    data,
    backend=backend,
    chains=4,
    warmup=1000,
    draws=3000,
    seed=2,
    options={"adapt_delta": 0.95} if backend == "stan" else None,
    cache=lesson.folder / "fits",
)
lesson.figure(br.ggs_density(fit), "The four chains agree.")
found = fit.summary(interval="eti").loc["p"]
miss = 4 * np.sqrt(2) * found["mcse"]  # for the mean; a 2.5% point's error is 2.7 times as large
lesson.check(
    "Stan" if backend == "stan" else "JAGS",
    {
        "mean of p": (found["mean"], 0.66, 0.005 + miss),
        "sd of p": (found["sd"], 0.07, 0.005 + miss),
        "2.5% point": (found["lower"], 0.50, 0.005 + 2.7 * miss),
        "97.5% point": (found["upper"], 0.79, 0.005 + 2.7 * miss),
    },
)

if __name__ == "__main__":
    lesson.write("mcmc.html")
