import bayesrun as br
from bayesrun.course import Lesson, example

lesson = Lesson(
    "Grid approximation",
    """Pick some values of `p`, multiply prior by likelihood at each, and divide by the total. More
    points give a truer curve, but their number multiplies with every parameter added.""",
)
model = br.Model.from_file(example("globe.jags"))
data = {"w": 6, "n": 9}
lesson.model(model, data)

coarse, fine = model.grid(data, points=5), model.grid(data, points=20)
lesson.figure(coarse.plot(), "Five points only hint at the shape.")
lesson.table(coarse.table)
lesson.figure(fine.plot(), "Twenty points are close to the exact curve.")

lesson.say("The evidence is the likelihood averaged over the prior. Here it is `1 / (n + 1)`.")
table = fine.table.set_index(fine.table["p"].round(3))
lesson.check(
    "20 points",
    {
        "likelihood at 0.632": (table["likelihood"][0.632], 0.267, 0.0005),
        "posterior at 0.632": (table["posterior"][0.632], 0.140, 0.0005),
        "likelihood at 0.684": (table["likelihood"][0.684], 0.271, 0.0005),
        "posterior at 0.684": (table["posterior"][0.684], 0.143, 0.0005),
        "evidence": (fine.evidence, 0.1, 1e-6),
    },
)

if __name__ == "__main__":
    lesson.write("grid.html")
