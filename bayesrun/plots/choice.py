"""What `family`, `par_labels` and `page` mean, for every plot."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayesrun.arrays import Array
from bayesrun.errors import DataError, ModelError
from bayesrun.plots.plottable import Plottable, read_sources
from bayesrun.results.cells import Cells, Family, UnknownNameError, names_of, split_element
from bayesrun.results.frames import in_order, tidy_frame
from bayesrun.results.layout import Layout
from bayesrun.results.summary import tabulate

type ParLabels = Mapping[str, str] | pd.DataFrame | None


@dataclass(frozen=True)
class Series:
    """The draws `(chain, draw)` of one parameter in one source."""

    title: str
    model: str
    values: Array
    layout: Layout
    source: Plottable


@dataclass(frozen=True)
class ChosenSource:
    """The elements chosen from one source, with a title for each."""

    model: str
    source: Plottable
    selection: list[Cells]
    titles: list[str]

    def only(self, titles: Iterable[str]) -> "ChosenSource":
        wanted = set(titles)
        kept = np.array([title in wanted for title in self.titles], dtype=bool)
        masks = np.split(kept, np.cumsum([len(cells) for cells in self.selection])[:-1])
        selection = [cells[m] for cells, m in zip(self.selection, masks, strict=False) if m.any()]
        return replace(self, selection=selection, titles=[t for t in self.titles if t in wanted])

    def read(self) -> Array:
        return self.source.draws.read(self.selection)


@dataclass(frozen=True)
class Chosen:
    """The parameters of one figure, in order, from each source. `notes` are printed under it."""

    parts: list[ChosenSource]
    titles: list[str]
    notes: tuple[str, ...] = ()

    @property
    def overlay(self) -> bool:
        """Whether there are several sources."""
        return len(self.parts) > 1

    @property
    def colour(self) -> str:
        """The column that colours tell apart."""
        return "Model" if self.overlay else "Chain"

    def noting(self, *notes: str) -> "Chosen":
        """A copy with more notes. Empty and repeated ones are dropped."""
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *filter(None, notes)])))

    def page(self, page: int, size: int, order: Iterable[str] | None = None) -> "Chosen":
        """One of the pages, all about as full, that hold at most `size` parameters each."""
        titles = self.titles if order is None else list(dict.fromkeys(order))
        span, notes = page_of(len(titles), size, page, "parameters", "page= or family=")
        kept = titles[span.start : span.stop]
        chosen = replace(self, parts=[part.only(kept) for part in self.parts], titles=kept)
        return chosen.noting(*notes)

    def panels(self) -> Iterator[list[Series]]:
        """For each parameter, its draws in every source that has it."""
        found: dict[str, list[Series]] = {title: [] for title in self.titles}
        for part in self.parts:
            layouts = [cells.layout for cells in part.selection for _ in range(len(cells))]
            for title, values, layout in zip(part.titles, part.read(), layouts, strict=True):
                found[title].append(Series(title, part.model, values, layout, part.source))
        return iter(found.values())

    def table(
        self, columns: Sequence[str], measure: Callable[[Array, Layout], Sequence[Array]]
    ) -> pd.DataFrame:
        """A row per parameter and source, from a function of `(cell, chain, draw)` blocks."""
        return self.frame(
            tabulate(part.selection, part.source.draws.shown_draws, columns, measure)
            | {"Parameter": part.titles, "Model": part.model}
            for part in self.parts
        )

    def frame(self, pieces: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
        """Pieces of columns as one frame. A single value fills its piece's column."""
        frames = [pd.DataFrame(piece) for piece in pieces]
        return self.ordered(pd.concat(frames, ignore_index=True)) if frames else pd.DataFrame()

    def ordered(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows of these parameters, with categories in the order of panels and legends."""
        if "Parameter" in frame:
            frame = frame[frame["Parameter"].isin(self.titles)]
        levels = {
            "Parameter": self.titles,
            "Model": [part.model for part in self.parts],
            "Chain": list(dict.fromkeys(c for p in self.parts for c in p.source.chains.tolist())),
        }
        return frame.assign(
            **{
                name: pd.Categorical(frame[name].astype(object), known, ordered=True)
                for name, known in levels.items()
                if name in frame
            }
        )


def page_of(count: int, size: int, page: int, items: str, options: str) -> tuple[range, list[str]]:
    """The items on one of several equally full pages, and a note if there are other pages."""
    pages = math.ceil(count / size)
    if not (isinstance(page, Integral) and 1 <= page <= pages):
        there = "there is only page 1" if pages == 1 else f"the pages run from 1 to {pages}"
        raise ModelError(f"page is {page!r}, but {there}.")
    size = math.ceil(count / pages)
    span = range(count)[(page - 1) * size : page * size]
    place = f"Page {page} of {pages}: {items} {span.start + 1} to {span.stop} of {count:,}."
    return span, [f"{place} Choose others with {options}."] * (pages > 1)


def choose(x: Any, family: Family, par_labels: ParLabels, *, labelled: bool = True) -> Chosen:
    """The parameters that `family` picks from `x`, with their titles.

    In an overlay, elements are matched by their labels where both sources have labels.
    """
    sources = read_sources(x)
    selections = _select(sources, family)
    labels = _read_labels(par_labels, sources.values())
    parts = [
        ChosenSource(model, sources[model], selection, _titles(selection, labels, labelled))
        for model, selection in selections.items()
    ]
    parts = _share_labels(parts)
    titles = list(dict.fromkeys(title for part in parts for title in part.titles))
    if not titles:
        raise DataError("There are no parameters to plot. Name a variable with family=.")
    return Chosen(parts, titles)


def ggs(x: Any, family: Family = None, *, par_labels: ParLabels = None) -> pd.DataFrame:
    """The tidy frame `Iteration, Chain, Parameter, value` of anything that can be plotted.

    A mapping adds the column `Model`, and `par_labels` adds `ParameterOriginal`. If the sources
    have different groups, elements are named by label, as in `a[north]`.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        par_labels: Titles for elements or variables.

    Example:
        br.ggs(fit, family="theta")
    """
    chosen = choose(x, family, par_labels)
    titled = (zip(names_of(part.selection), part.titles, strict=True) for part in chosen.parts)
    pairs = {pair for each in titled for pair in each}
    if len(pairs) == len(dict(pairs)):  # `a[1]` is the same element in every source
        chosen = choose(x, family, par_labels, labelled=False)
    frames = []
    for part in chosen.parts:
        source = part.source
        frame = tidy_frame(part.read(), part.titles)
        frame["Iteration"] = source.iterations[frame["Iteration"] - 1]
        frame["Chain"] = source.chains[frame["Chain"] - 1]
        frame["Parameter"] = frame["Parameter"].cat.set_categories(chosen.titles)
        if par_labels is not None:
            each = len(source.chains) * len(source.iterations)
            frame["ParameterOriginal"] = in_order(names_of(part.selection)).repeat(each)
        frames.append(frame.dropna(subset="value") if source.gaps else frame)
    tidy = pd.concat(frames, ignore_index=True)
    if chosen.overlay:
        tidy["Model"] = in_order([p.model for p in chosen.parts]).repeat(list(map(len, frames)))
    return tidy


def _select(sources: Mapping[str, Plottable], family: Family) -> dict[str, list[Cells]]:
    """Each source's elements. It is enough that one source has the family, or a name in a list."""

    def attempt(wish: Family) -> dict[str, list[Cells]]:
        found, errors = {}, []
        for model, source in sources.items():
            try:
                found[model] = source.draws.select(wish)
            except UnknownNameError as error:
                errors.append(error)
        if not found:
            raise errors[0]
        return found

    if isinstance(family, str) or not isinstance(family, Iterable):
        found = attempt(family)
    else:
        having = [(name, attempt([name])) for name in family]
        names = {model: [name for name, own in having if model in own] for model in sources}
        found = {model: sources[model].draws.select(own) for model, own in names.items() if own}
    return {model: found.get(model, []) for model in sources}


def _read_labels(given: ParLabels, sources: Iterable[Plottable]) -> dict[str, str]:
    if given is None:
        return {}
    if isinstance(given, pd.DataFrame) and {"Parameter", "Label"} <= set(given):
        given = dict(zip(given["Parameter"], given["Label"], strict=True))
    if not isinstance(given, Mapping):
        raise ModelError(
            'par_labels must be a dict, such as {"beta[1]": "Intercept"}, or a frame with columns '
            "Parameter and Label."
        )
    labels = {str(name): str(label) for name, label in given.items()}
    known = {split_element(name)[0] for source in sources for name in source.draws.layouts}
    if labels and not any(split_element(name)[0] in known for name in labels):
        raise ModelError(
            f"par_labels names no parameter: there is no {next(iter(labels))!r}. Its keys are the "
            "model's names, and its values are the labels."
        )
    return labels


def _titles(selection: list[Cells], labels: Mapping[str, str], labelled: bool) -> list[str]:
    names = names_of(selection)
    titles = []
    for name, title in zip(names, names_of(selection, labelled=labelled), strict=True):
        variable, bracket, rest = title.partition("[")
        titles.append(labels.get(name, labels.get(variable, variable) + bracket + rest))
    uses = Counter(titles)  # two parameters under one title would be drawn as one
    return [t if uses[t] == 1 else f"{t} ({name})" for name, t in zip(names, titles, strict=True)]


def _share_labels(parts: list[ChosenSource]) -> list[ChosenSource]:
    """A source without labels takes another's, so that `a[1]` joins `a[Ann]`."""
    titled: dict[str, str] = {}
    for part in reversed(parts):
        pairs = zip(names_of(part.selection), part.titles, strict=True)
        titled |= {name: title for name, title in pairs if title != name}
    return [
        part if _has_labels(part) else replace(part, titles=[titled.get(t, t) for t in part.titles])
        for part in parts
    ]


def _has_labels(part: ChosenSource) -> bool:
    return any(axis.labels for cells in part.selection for axis in cells.layout.axes)
