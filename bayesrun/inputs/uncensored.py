"""Prior draws and simulations of a `.censored()` outcome that the data lack.

There are then no recorded values to censor at, so the statements that censor it are removed.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from bayesrun.errors import ModelError
from bayesrun.inputs.entry import Entry
from bayesrun.inputs.sources import read_data
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.language.spec.statements import Definition, Input, Spec, Stochastic, names_read


def for_prior(spec: Spec, data: Any) -> tuple[Spec, dict[str, Entry]]:
    """The spec without the censoring of outcomes that the data lack, and the data's entries."""
    entries = read_data(data)
    return _uncensored(spec, entries)[0], entries


def for_simulation(spec: Spec, data: Any) -> tuple[Spec, dict[str, Entry]]:
    """As `for_prior`, but refuses censoring flags, which would not describe the new outcomes."""
    entries = read_data(data)
    spec, flags = _uncensored(spec, entries)
    if flags:
        problem = f"{flags[0].column} says what is censored, so it would not fit made-up outcomes."
        cure = "Give the real outcomes too, so that their limits are used, or simulate without it."
        raise ModelError(flags[0].place.explain(problem, cure))
    return spec, entries


def _uncensored(spec: Spec, columns: Collection[str]) -> tuple[Spec, list[Input]]:
    """The spec without the censoring of absent outcomes, and the flags that it still reads."""
    form = spec.form
    absent = [item for item in form.inputs if item.column not in columns] if form else []
    records = {item.name for item in absent if form and item.name in form.internal}
    if not form or not records:
        return spec, []
    made = NameGraph(spec.data_block).downstream(records)
    cuts = [s for s in spec.definitions if _is_cut(s) and _reads(s, made)]
    outcomes = {
        record: next(s.target.name for s in spec.data_block if _reads(s, [record]))
        for record in records
    }
    made |= {s.target.name for s in cuts}
    statements = [s for s in spec.definitions if s not in cuts]
    block = [s for s in spec.data_block if s.target.name not in made]
    tested = {n for s in spec.data_block if s.target.name in made for n in names_read(s)}
    flags = [item for item in form.inputs if item.name in tested - records]
    drawn = {s.target.name for s in statements if isinstance(s, Stochastic)}
    spare = set()
    for item in flags:
        following = NameGraph([*block, *statements]).downstream([item.name])
        if item in absent and item.kind == "data" and not following & drawn:
            spare |= following
    inputs = tuple(
        replace(item, name=outcomes[item.name], kind="observed") if item.name in records else item
        for item in form.inputs
        if item.name not in spare
    )
    spec = replace(
        spec,
        statements=tuple(s for s in statements if s.target.name not in spare),
        data_block=tuple(s for s in block if s.target.name not in spare),
        form=replace(form, inputs=inputs),
    )
    return spec, [item for item in flags if item.name not in spare]


def _is_cut(statement: Definition) -> bool:
    return isinstance(statement, Stochastic) and statement.law.name == "dinterval"


def _reads(statement: Definition, names: Collection[str]) -> bool:
    return any(name in names for name in names_read(statement))
