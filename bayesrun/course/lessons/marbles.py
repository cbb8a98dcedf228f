import bayesrun as br
from bayesrun.course import Lesson, example

lesson = Lesson(
    "Marbles",
    """A bag holds four marbles, each blue or white. Three draws, with the marble put back each
    time, give blue, white, blue. For each possible bag, count the sequences of marbles that would
    look like this. Scaled to sum to 1, those counts are the posterior.""",
)
model = br.Model.from_file(example("marbles.jags"))
data = {"blue": [1, 0, 1], "bags": [1, 1, 1, 1, 1]}
lesson.model(model, data)

grid = model.grid(data)
lesson.figure(grid.plot(), "Kind 1 is the bag with no blue marble, and kind 5 the one with four.")
ways = grid.table["likelihood"] * 4**3  # of all the sequences of three marbles
counted = {f"ways with {b} blue": (ways[b], n, 1e-9) for b, n in enumerate([0, 3, 8, 9, 0])}
shares = {
    f"plausibility of {b} blue": (grid.table["posterior"][b], share, 1e-9)
    for b, share in enumerate([0, 0.15, 0.4, 0.45, 0])
}
lesson.check("grid", counted | shares)

lesson.section(
    "One more marble",
    "A fourth draw is blue. `update` multiplies the old counts by the ways to draw it.",
)
more = ways * grid.update({"blue": [1]}).table["likelihood"] * 4
lesson.check(
    "grid", {f"ways with {b} blue": (more[b], n, 1e-9) for b, n in enumerate([3, 16, 27], 1)}
)

lesson.section(
    "What the factory knows",
    """The factory makes bags with one, two and three blue marbles in the ratio 3 : 2 : 1, and no
    others. That is a prior, and it multiplies the counts in just the same way.""",
)
factory = model.grid({"blue": [1, 0, 1, 1], "bags": [0, 3, 2, 1, 0]})
lesson.figure(factory.plot(), "The prior moves the most plausible bag from three blue to two.")
both = factory.table["prior"] * 6 * factory.table["likelihood"] * 4**4
lesson.check(
    "grid", {f"ways with {b} blue": (both[b], n, 1e-9) for b, n in enumerate([9, 32, 27], 1)}
)

if __name__ == "__main__":
    lesson.write("marbles.html")
