import numpy as np
import pandas as pd
import pytest
from arviz_base import from_dict

from bayesrun import plots
from bayesrun.engines.stan.compiler import compiled
from bayesrun.errors import BayesrunError
from bayesrun.results.draws import Draws

RNG = np.random.default_rng(0)
ARRAYS = {"theta": RNG.normal(size=(3, 50, 11)), "mu": RNG.normal(size=(3, 50))}
FIT = Draws.from_arrays(ARRAYS)


def people(*names):
    posterior = {"posterior": {"a": RNG.normal(size=(2, 50, len(names)))}}
    return from_dict(posterior, coords={"person": list(names)}, dims={"a": ["person"]})


def titles(plot):
    return list(plot.data.Parameter.cat.categories)


@pytest.mark.parametrize(
    "x",
    [
        FIT,
        ARRAYS,
        FIT.tidy().sample(frac=1, random_state=0),
        FIT.to_arviz(),
        FIT.to_arviz().posterior,
    ],
    ids=["draws", "arrays", "shuffled frame", "tree", "group"],
)
def test_every_source_gives_the_same_frame(x):
    pd.testing.assert_frame_equal(plots.ggs(x), FIT.tidy())
    pd.testing.assert_frame_equal(plots.ggs(x, "theta[2]"), FIT.tidy("theta[2]"))


def test_a_cmdstanpy_fit(tmp_path):
    from cmdstanpy import CmdStanModel

    program = compiled("parameters { matrix[2, 3] m; } model { to_vector(m) ~ std_normal(); }")
    fit = CmdStanModel(exe_file=program).sample(
        chains=2,
        iter_warmup=100,
        iter_sampling=20,
        seed=1,
        show_progress=False,
        output_dir=tmp_path,
    )
    ours = plots.ggs(fit).query("Parameter == 'm[1,3]' and Chain == 2").value
    np.testing.assert_array_equal(ours, fit.draws()[:, 1, fit.column_names.index("m[1,3]")])


def test_text_names_are_ordered_by_subscript():
    frame = FIT.tidy("theta").astype({"Parameter": str}).sort_values("Parameter")
    assert titles(plots.ggs_density(frame)) == [f"theta[{i}]" for i in range(1, 12)]


def test_a_filtered_frame_keeps_its_chains_and_iterations():
    frame = FIT.tidy("mu").query("Chain != 2 and Iteration > 30")
    columns = ["Iteration", "Chain", "value"]
    np.testing.assert_array_equal(plots.ggs_traceplot(frame).data[columns], frame[columns])


def test_a_frame_with_gaps():
    frame = FIT.tidy("mu").query("value > 0").reset_index(drop=True)
    pd.testing.assert_frame_equal(plots.ggs(frame), frame)
    assert plots.ggs_caterpillar(frame).data["median"][0] == pytest.approx(frame.value.median())


def test_a_frame_of_several_models_is_an_overlay():
    frame = plots.ggs({"one": FIT, "two": {"mu": ARRAYS["mu"] + 1}}, "mu")
    medians = plots.ggs_caterpillar(frame).data.set_index("Model")["median"]
    assert medians["two"] - medians["one"] == pytest.approx(1)


def test_overlays_align_by_label_or_else_by_position():
    everyone, some = people("Ann", "Bo", "Cy"), people("Bo", "Cy")
    data = plots.ggs_caterpillar({"all": everyone, "some": some, "frame": plots.ggs(everyone)}).data
    rows = data.groupby("Model", observed=True).Parameter.apply(lambda names: list(map(str, names)))
    assert rows["some"] == ["a[Bo]", "a[Cy]"]
    assert rows["all"] == rows["frame"] == ["a[Ann]", "a[Bo]", "a[Cy]"]


def test_par_labels():
    table = pd.DataFrame({"Parameter": ["a[1]"], "Label": ["first"]})
    tree = people("Ann", "Bo")
    assert titles(plots.ggs_density(tree, par_labels=table)) == ["first", "a[Bo]"]
    assert titles(plots.ggs_density(tree, par_labels={"a": "skill"})) == ["skill[Ann]", "skill[Bo]"]
    same = {"a[1]": "x", "a[2]": "x"}
    assert titles(plots.ggs_density(tree, par_labels=same)) == ["x (a[1])", "x (a[2])"]
    assert plots.ggs(tree, par_labels=table).ParameterOriginal[0] == "a[1]"


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ("fit.csv", {}, "A str holds no draws"),
        ({}, {}, "no draws"),
        (FIT.wide(), {}, "no column Iteration"),
        (FIT.tidy().iloc[:0], {}, "no rows"),
        (pd.concat([FIT.tidy()] * 2), {}, "several rows"),
        (FIT, {"family": "thetta"}, "Did you mean theta"),
        (FIT, {"page": 2}, "only page 1"),
        (FIT, {"par_labels": {"Mean": "mu"}}, "names no parameter"),
        ({"a": np.full((2, 9), np.inf)}, {}, "nothing to plot"),
    ],
)
def test_mistakes_are_explained(x, options, message):
    with pytest.raises(BayesrunError, match=message):
        plots.ggs_density(x, **options)


def test_a_source_that_lacks_one_of_several_names_keeps_the_others():
    both = {"all": ARRAYS, "some": {"mu": ARRAYS["mu"]}}
    sizes = plots.ggs(both, ["mu", "theta[2]"]).groupby("Model", observed=True).size()
    assert sizes.to_dict() == {"all": 300, "some": 150}
    with pytest.raises(BayesrunError, match="no variable 'nu'"):
        plots.ggs(both, ["mu", "nu"])
    assert list(FIT.summary(FIT.summary().index[:2]).index) == ["theta[1]", "theta[2]"]


def test_a_tidy_overlay_never_files_different_groups_under_one_name():
    def names(**sources):
        return list(plots.ggs(sources)["Parameter"].unique())

    assert names(a=people("Ann", "Bo"), b=people("Bo", "Cy")) == ["a[Ann]", "a[Bo]", "a[Cy]"]
    assert names(a=people("Ann", "Bo"), b=people("Ann", "Bo")) == ["a[1]", "a[2]"]
