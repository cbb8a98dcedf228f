import numpy as np

import bayesrun as br
from bayesrun.course import Lesson

lesson = Lesson(
    "Priors",
    """The posterior is the prior times the likelihood, rescaled. Here the likelihood of 6 waters in
    9 tosses meets three priors. The model is a Python class, whose prior a keyword replaces.""",
)


class Globe(br.Model):
    n = br.Data()
    p = br.Uniform(0, 1)
    w = br.Binomial(n=n, p=p).observed()


data = {"w": 6, "n": 9}
lesson.model(Globe(), data)

means = {}
for name, model, exact, caption in [
    ("flat", Globe(), 0.63636, "A flat prior leaves the likelihood's shape as it is."),
    ("step", Globe(p=br.Uniform(0.5, 1)), 0.68139, "What a prior rules out, no data bring back."),
    (
        "Laplace",
        Globe(p=br.Laplace(0.5, scale=0.25).truncated(0, 1)),
        0.59447,
        "A prior with a peak at one half pulls the posterior towards it.",
    ),
]:
    grid = model.grid(data, points={"p": np.linspace(0, 1, 1001)})
    lesson.figure(grid.plot(), caption)
    means[f"mean with the {name} prior"] = (grid.summary().loc["p", "mean"], exact, 0.5 / 1000)
lesson.check("1,001 points", means)

if __name__ == "__main__":
    lesson.write("priors.html")
