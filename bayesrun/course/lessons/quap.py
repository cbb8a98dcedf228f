import numpy as np
import pandas as pd
import plotnine as p9
from scipy import stats

import bayesrun as br
from bayesrun.course import Lesson, example

lesson = Lesson(
    "Quadratic approximation",
    """Climb to the top of the posterior, measure how sharply its logarithm bends there, and use the
    normal curve that bends as much. The model is the globe, with 6 waters in 9 tosses.""",
)
model = br.Model.from_file(example("globe.jags"))

found = model.quap({"w": 6, "n": 9}, seed=1).summary(prob=0.89).loc["p"]
published = {"mean": 0.6667, "sd": 0.1571, "lower": 0.4155, "upper": 0.9178}
lesson.check("quap", {f"{key} of p": (found[key], x, 0.00005) for key, x in published.items()})
lesson.say("`lower` and `upper` hold 89% of the normal curve between them.")

p, curves = np.linspace(0, 1, 201), []
for w, n in [(6, 9), (12, 18), (24, 36)]:
    normal = model.quap({"w": w, "n": n}, seed=1).summary().loc["p"]
    exact, quap = (
        stats.beta.pdf(p, w + 1, n - w + 1),
        stats.norm.pdf(p, normal["mean"], normal["sd"]),
    )
    curves.append(pd.DataFrame({"n": n, "p": p, "exact": exact, "quap": quap}))
frame = pd.concat(curves).melt(["n", "p"], var_name="curve", value_name="density")
lesson.figure(
    p9.ggplot(frame, p9.aes("p", "density", color="curve"))
    + p9.geom_line(size=0.8)
    + p9.facet_wrap("n", labeller="label_both")
    + p9.scale_x_continuous(breaks=[0, 0.5, 1])
    + p9.scale_color_manual(values=["#0072B2", "#E69F00"])
    + p9.theme_minimal(base_size=10)
    + p9.theme(figure_size=(8, 2.7)),
    "With nine tosses the normal curve gives weight to p = 1, although land was seen. "
    "It improves as the data grow.",
)

if __name__ == "__main__":
    lesson.write("quap.html")
