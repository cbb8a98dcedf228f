"""Draws of named variables: the base of fits, prior draws, predictions and approximations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, takewhile
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from bayesrun.arrays import Array
from bayesrun.atomic import writing
from bayesrun.errors import DataError
from bayesrun.results import display
from bayesrun.results.cells import (
    Cells,
    Family,
    Partial,
    UnknownNameError,
    count_cells,
    find_part,
    label_column,
    names_of,
    select,
    slice_cells,
    variable_of,
)
from bayesrun.results.datatree import Groups, Labelled, build_tree
from bayesrun.results.layout import Layout, plain_axes
from bayesrun.results.summary import Columns, hdi_columns, rope_columns, summary_columns

if TYPE_CHECKING:
    from pandas import DataFrame
    from xarray import DataTree

ROWS_DISPLAYED = 20


class Draws(display.Displayed):
    """Draws of named variables, with their summaries, frames and exports.

    Frames and plots hold the variables, slices and elements in `shown`, unless `family` asks for
    others. `fetch(name)` gives `(chain, draw, *shape)` for any name in `layouts`. It is called only
    when the variable is first needed.
    """

    arviz_group = "posterior"
    outcomes: tuple[str, ...] = ()  # the variables that are predictions of observed data

    def __init__(
        self,
        layouts: Mapping[str, Layout],
        shown: Sequence[str],
        fetch: Callable[[str], Array],
        chains: int,
        draws: int,
    ) -> None:
        self.layouts = layouts
        self.shown = tuple(dict.fromkeys(n if n in layouts else variable_of(n) for n in shown))
        self._slices = [n for n in shown if n not in layouts and variable_of(n) not in shown]
        self.chains, self.draws, self._fetch = chains, draws, fetch
        self._fetched: dict[str, Array] = {}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, ArrayLike]) -> Self:
        """Draws from plain `(chain, draw, ...)` arrays. One of whole numbers counts as discrete.

        Example:
            Draws.from_arrays({"mu": np.zeros((4, 1000))})
        """
        values = {name: _checked_draws(name, array) for name, array in arrays.items()}
        sizes = {name: array.shape[:2] for name, array in values.items()}
        if len(set(sizes.values())) != 1:
            raise DataError(
                f"Every variable needs the same numbers of chains and draws, but they are {sizes}."
                if sizes
                else "There are no draws: give at least one variable."
            )
        layouts = {name: layout_of(name, array) for name, array in values.items()}
        return cls(layouts, list(values), values.__getitem__, *next(iter(sizes.values())))

    def __getitem__(self, name: str) -> Array:
        """The read-only draws of a variable, a slice or an element, as `(chain, draw, ...)`.

        Subscripts count from 1, or are labels: `fit["b"]`, `fit["b[,1]"]`, `fit["a[Drug]"]`.
        """
        if (name := str(name)) not in self.layouts:
            layout, index = find_part(self.layouts, name)
            return self[layout.name][:, :, *index]
        if name not in self._fetched:
            self._fetched[name] = self._fetch(name)
        view = self._fetched[name].view()
        view.flags.writeable = False
        return view

    def shown_draws(self, name: str) -> Array | Partial:
        """Draws of at least a variable's shown cells. A fit computes no others if it need not."""
        return self[name]

    def __contains__(self, name: object) -> bool:
        try:
            return name in self.layouts or bool(find_part(self.layouts, str(name)))
        except UnknownNameError:
            return False

    def __iter__(self) -> Iterator[str]:
        return iter(self.shown)

    def select(self, family: Family = None) -> list[Cells]:
        """The elements that `family` picks, without computing their draws."""
        names = [
            part
            for name in self.shown
            for part in [each for each in self._slices if variable_of(each) == name] or [name]
        ]
        return select(self.layouts, names, family)

    def read(self, selection: Sequence[Cells]) -> Array:
        """The draws of some elements, as `(element, chain, draw)`."""
        parts = [cells.read(self.shown_draws(cells.layout.name)) for cells in selection]
        return np.concatenate([np.empty((0, self.chains, self.draws)), *parts])

    def tidy(self, family: Family = None, *, indices: bool = False) -> "DataFrame":
        """The draws in long form, with columns `Iteration, Chain, Parameter, value`.

        Args:
            family: Which elements, as in `summary`.
            indices: Add `Variable`, and a column of labels for each dimension.

        Example:
            fit.tidy("theta", indices=True).groupby("subject")["value"].mean()
        """
        from bayesrun.results.frames import index_columns, tidy_frame

        selection = self.select(family)
        frame = tidy_frame(self.read(selection), names_of(selection))
        if indices:
            for name, column in index_columns(selection, self.chains * self.draws).items():
                frame[name] = column
        return frame

    def wide(self, family: Family = None) -> "DataFrame":
        """A row for each draw, indexed by `Chain` and `Iteration`, and a column per element.

        Args:
            family: Which elements, as in `summary`.

        Example:
            fit.wide(["alpha", "beta"]).corr()
        """
        from bayesrun.results.frames import wide_frame

        selection = self.select(family)
        return wide_frame(self.read(selection), names_of(selection))

    def summary(
        self,
        family: Family = None,
        prob: float = 0.95,
        interval: Literal["hdi", "eti"] = "hdi",
        *,
        indices: bool = False,
    ) -> "DataFrame":
        """A row for each element: `mean, sd, lower, upper, mcse, ess_bulk, ess_tail, rhat, median`.

        Args:
            family: A regular expression, a slice such as "b[,1]", or a list of exact names.
            prob: The share of the draws between `lower` and `upper`.
            interval: "hdi" for the shortest such interval, or "eti" for equal tails.
            indices: Put `Variable`, and a column of labels for each dimension, first.

        Example:
            fit.summary("alpha|beta", prob=0.89)
        """
        from bayesrun.results.frames import index_columns

        columns = self.summary_columns(family, prob, interval)
        return _table((index_columns(self.select(family), 1, columns) if indices else {}) | columns)

    def summary_columns(
        self, family: Family = None, prob: float = 0.95, interval: str = "hdi"
    ) -> Columns:
        """The summary as a dict of arrays, `Parameter` first. It does not import pandas."""
        return self._summarise(self.select(family), prob, interval)

    def hdi(self, family: Family = None, prob: float = 0.95) -> "DataFrame":
        """Each element's highest density interval, as the columns `lower` and `upper`.

        Args:
            family: Which elements, as in `summary`.
            prob: The share of the draws that the interval holds.

        Example:
            fit.hdi("theta", prob=0.9)
        """
        return _table(hdi_columns(self.select(family), self.shown_draws, prob))

    def rope(
        self, low: float, high: float, family: Family = None, prob: float = 0.95
    ) -> "DataFrame":
        """Each element's HDI against a region of practical equivalence.

        `below`, `inside` and `above` are shares of all draws. `decision` is "accept" if the HDI
        lies inside the region, "reject" if it lies outside, and otherwise "undecided".

        Args:
            low: The lower end of the region.
            high: Its upper end.
            family: Which elements, as in `summary`.
            prob: The share of the draws that the HDI holds.

        Example:
            fit.rope(0.45, 0.55, "theta")
        """
        return _table(rope_columns(self.select(family), self.shown_draws, low, high, prob))

    def to_arviz(self) -> "DataTree":
        """The shown variables, with labelled dimensions, as ArviZ's functions take them.

        Example:
            fit.to_arviz()["posterior"]
        """
        return build_tree(self._arviz_groups())

    def to_coda(self, folder: str | PathLike[str], family: Family = None) -> Path:
        """Write `CODAindex.txt` and `CODAchain1.txt`, ..., and return the path of the index.

        R reads them with `coda::read.openbugs("folder/")`.

        Args:
            folder: Where to write. Any CODA files there are replaced.
            family: Which elements, as in `summary`.

        Example:
            br.read_coda(fit.to_coda("coda")).summary()
        """
        folder, selection = Path(folder).expanduser(), self.select(family)
        with writing(folder):
            return _write_coda(folder, self.read(selection), names_of(selection))

    def _summarise(
        self, selection: Sequence[Cells], prob: float = 0.95, interval: str = "hdi"
    ) -> Columns:
        return summary_columns(selection, self.shown_draws, prob, interval)

    def _arviz_groups(self) -> Groups:
        own = {name: Labelled(self[name], self.layouts[name].axes) for name in self.shown}
        return {self.arviz_group: own}

    @property
    def heading(self) -> str:
        """The first line of the printed draws, which says what they are."""
        chains, draws = display.counted(self.chains, "chain"), display.counted(self.draws, "draw")
        return f"{type(self).__name__}: {chains} of {draws}"

    @property
    def notes(self) -> list[str]:
        """Things to know about these draws, which are printed under their table."""
        return []

    def _remarks(self) -> list[str]:
        return self.notes

    def _display(self) -> display.Display:
        selection = self.select()
        displayed = _fair_share(selection, ROWS_DISPLAYED)
        left_out = count_cells(selection) - count_cells(displayed)
        more = [f"... and {left_out:,} more; .summary() has them all."] if left_out else []
        rows = display.format_rows(self._summarise(displayed) | label_column(displayed))
        return display.Display(self.heading, rows, [*more, *self._remarks()])


def _fair_share(selection: Sequence[Cells], rows: int) -> list[Cells]:
    """The first few elements of each variable, so that a long one does not crowd out the rest."""
    fitting = (n for n in range(rows, 0, -1) if sum(min(n, len(c)) for c in selection) <= rows)
    each = next(fitting, 1)
    return slice_cells([cells[:each] for cells in selection], 0, rows)


def _write_coda(folder: Path, values: Array, names: Sequence[str]) -> Path:
    _, chains, draws = values.shape
    folder.mkdir(parents=True, exist_ok=True)
    for chain in range(chains):
        with (folder / f"CODAchain{chain + 1}.txt").open("w") as file:
            for run in values[:, chain]:
                text = "".join(f"{at} {x!r}\n" for at, x in enumerate(run.tolist(), 1))
                file.write(text.replace("nan", "NA").replace("inf", "Inf"))
    stale = (folder / f"CODAchain{chain}.txt" for chain in count(chains + 1))
    for path in takewhile(Path.exists, stale):
        path.unlink()
    rows = (f"{name} {at * draws + 1} {(at + 1) * draws}\n" for at, name in enumerate(names))
    (folder / "CODAindex.txt").write_text("".join(rows), encoding="utf-8")
    return folder / "CODAindex.txt"


def _table(columns: Columns) -> "DataFrame":
    import pandas as pd

    return pd.DataFrame(columns).set_index("Parameter")


def _checked_draws(name: str, given: ArrayLike) -> Array:
    try:
        array = np.array(given)
    except ValueError as error:
        raise DataError(f"The chains of {name} differ in length or shape.") from error
    if array.dtype.kind not in "biuf" or array.ndim < 2 or 0 in array.shape[:2]:
        raise DataError(
            f"{name} has shape {array.shape} and type {array.dtype}, but draws are numbers of "
            "shape (chain, draw, ...). For a single chain, pass values[None]."
        )
    return array


def layout_of(name: str, values: Array) -> Layout:
    """The layout of a variable that has no model. A cell that is always NaN is undefined."""
    missing = np.isnan(values)
    return Layout(
        name,
        shown=np.asarray(~missing.all(axis=(0, 1))),
        constant=np.zeros(values.shape[2:], dtype=bool),
        axes=plain_axes(name, values.ndim - 2),
        discrete=values.dtype.kind != "f" or bool((missing | (values == np.rint(values))).all()),
    )
