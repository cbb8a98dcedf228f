from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesrun as br
from bayesrun.plots.diagram.arrangement import HEIGHT

QUIZ = """model {
  alpha ~ dunif(0, 1)
  beta ~ dunif(0, alpha)
  for (i in 1:nx) { x[i] ~ dbern(0.5) }
  for (j in 1:nz) { z[j] ~ dbern(0.5) }
  for (i in 1:nx) { for (j in 1:nz) {
    theta[i, j] <- ifelse(x[i] == z[j], alpha, beta)
    k[i, j] ~ dbin(theta[i, j], n[j])
  } }
}"""


def described(diagram):
    flags = ("discrete", "observed", "deterministic")
    return {
        node.name: (
            "".join(plate.counter for plate in node.plates),
            set(node.parents),
            *(flag for flag in flags if getattr(node, flag)),
        )
        for node in diagram.structure.nodes
    }


def texts(diagram):
    return [each.text for each in ElementTree.fromstring(diagram.svg).findall(".//{*}text")]


def assert_plates_hold_their_nodes(diagram):
    placed = diagram.placement
    half = np.column_stack([diagram.widths, np.full(len(diagram.widths), HEIGHT)]) / 2
    low, high = placed.centres - half, placed.centres + half
    for at, node in enumerate(diagram.structure.nodes):
        inside = [
            p for p, box in placed.boxes if all(box[:2] < low[at]) and all(high[at] < box[2:])
        ]
        touched = [p for p, b in placed.boxes if all(b[:2] < high[at]) and all(low[at] < b[2:])]
        assert set(inside) == set(touched) == set(node.plates), node.name
    for a, b in combinations(range(len(low)), 2):
        assert any(high[a] < low[b]) or any(high[b] < low[a])


def test_the_notation_with_crossed_plates():
    diagram = br.Model.from_jags(QUIZ).graph({"k": [[1, 0], [0, 1]], "n": [1, 1]})
    assert described(diagram) == {
        "alpha": ("", set()),
        "beta": ("", {"alpha"}),
        "x": ("i", set(), "discrete"),
        "z": ("j", set(), "discrete"),
        "theta": ("ij", {"x", "z", "alpha", "beta"}, "deterministic"),
        "k": ("ij", {"theta", "n"}, "discrete", "observed"),
        "n": ("j", set(), "discrete", "observed"),
    }
    assert len(diagram.placement.boxes) == 2
    assert len(diagram.placement.arrows) == 7
    assert_plates_hold_their_nodes(diagram)
    assert {"\N{GREEK SMALL LETTER THETA}", "i,j", "i = 1 … nx"} < set(texts(diagram))


def test_without_data_only_what_is_never_defined_is_shaded():
    nodes = br.Model.from_jags(QUIZ).graph().structure.nodes
    assert [node.name for node in nodes if node.observed] == ["n"]


def test_the_python_form_hides_its_scaffolding():
    class Censored(br.Model):
        trial = br.Dim()
        late = br.Data(trial)
        variance = br.InverseGamma(2, scale=1)
        y = br.Normal(0, sd=variance**0.5).censored(right=late).over(trial).observed()

    diagram = Censored().graph()
    assert described(diagram) == {"variance": ("", set()), "y": ("t", {"variance"}, "observed")}
    assert "reciprocal" not in diagram.svg


def test_text_stays_text():
    class Odd(br.Model):
        v = br.InverseGamma(2, scale=len("<script>$a_$"))

    assert "<script>" not in Odd().graph().svg
    assert "<script>$a_$" in " ".join(texts(Odd().graph()))


def test_saving(tmp_path):
    diagram = br.Model.from_jags("model { a ~ dnorm(0, 1) }").graph()
    assert diagram.save(tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    assert diagram.save(tmp_path / "a.svg").read_text().endswith(diagram._repr_svg_())
    with pytest.raises(br.ModelError, match=r"\.svg or \.png"):
        diagram.save(tmp_path / "a.pdf")


def test_too_many_variables_are_refused():
    text = " ".join(f"a{number} ~ dnorm(0, 1)" for number in range(151))
    with pytest.raises(br.ModelError, match="151 variables"):
        br.Model.from_jags(f"model {{ {text} }}").graph()


NODES = st.tuples(st.sets(st.sampled_from("ijkm")), st.sets(st.integers(0, 11), max_size=3))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(NODES, min_size=1, max_size=12))
def test_any_plates_hold_exactly_their_nodes(nodes):
    lines = []
    for number, (counters, parents) in enumerate(nodes):
        mean = " + ".join(["0", *(f"sum(v{p})" for p in sorted(parents) if p < number)])
        loops = "".join(f"for ({c} in 1:N{c}) {{ " for c in sorted(counters))
        index = f"[{', '.join(sorted(counters))}]" if counters else ""
        lines.append(f"{loops}v{number}{index} ~ dnorm({mean}, 1){' }' * len(counters)}")
    assert_plates_hold_their_nodes(br.Model.from_jags(f"model {{ {' '.join(lines)} }}").graph())
