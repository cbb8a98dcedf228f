import bayesrun as br
from bayesrun.course import Lesson, example

lesson = Lesson(
    "Updating",
    """How much of a globe is water? Toss it, catch it, and note what is under a finger. Nine tosses
    give W L W W W L W L W. The posterior after each toss is the prior for the next.""",
)
model = br.Model.from_file(example("globe_tosses.jags"))
data = {"w": [toss == "W" for toss in "WLWWWLWLW"]}
lesson.model(model, data)

steps = model.grid(data, points=50).steps("w")
lesson.figure(steps.plot(), "Water (1) pulls the curve to the right, and land (0) to the left.")

lesson.say("With a flat prior, `w` waters in `n` tosses give the mean `(w + 1) / (n + 2)`.")
means = (steps.table["p"] * steps.table["posterior"]).groupby(steps.table["step"]).sum()
lesson.check(
    "50 points",
    {
        f"mean after toss {n}": (means[n], (sum(data["w"][:n]) + 1) / (n + 2), 0.5 / 49)
        for n in (1, 2, 5, 9)
    },
)

if __name__ == "__main__":
    lesson.write("updating.html")
