"""The source has no circle of imports, and every public name is documented."""

import graphlib
import inspect
from pathlib import Path

import grimp
import pytest

import bayesrun as br

FACADES = {"bayesrun", "bayesrun.model", "bayesrun.fit"}
LISTED = (Path(__file__).parents[1] / "docs" / "reference" / "names.md").read_text()


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("bayesrun", exclude_type_checking_imports=True, cache_dir=None)
    modules = graph.modules - FACADES
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    graphlib.TopologicalSorter(imports).prepare()


@pytest.mark.parametrize("name", br.__all__)
def test_a_public_name_is_listed_and_has_an_example(name):
    assert f"`{name}`" in LISTED
    named = getattr(br, name)
    is_error = isinstance(named, type) and issubclass(named, Exception)
    assert inspect.getdoc(named) if is_error else "Example" in inspect.getdoc(named)
