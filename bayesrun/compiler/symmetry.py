"""Finding a posterior's mirror images, by trying swaps on some of its draws.

The model's form suggests what might swap: axes of one length, variables that are used alike, the
values of a discrete unknown, and signs. The density decides.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations, count, islice, product, takewhile, zip_longest

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.formulas import Formulas
from bayesrun.compiler.analysis.terms import Apply, Fixed, Read, Term, direct_reads
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.ancestral import Ancestral
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.numeric.labelling import Labelling
from bayesrun.compiler.numeric.scales import function_name
from bayesrun.compiler.numeric.space import is_continuous
from bayesrun.compiler.numeric.support import support_of
from bayesrun.compiler.problem import Problem
from bayesrun.errors import ModelError
from bayesrun.language.spec.expressions import Ref
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.results.layout import Layout

_TRIED_DRAWS = 40
_MOST_TRIED, _MOST_EXAMINED = 1000, 8  # ways to swap: of each kind on one draw, and on them all
_MOST_COMPONENTS, _MOST_SEPARATE = 20, 6  # along an axis, and as variables of their own
_MOST_SCREENED, _SCREENED_CELLS = 300, 2_000_000  # for a fit: ways to swap, and cells for them all
_MOST_SUMMED = 24  # labellings, if their priors differ
_NEGLIGIBLE, _ROUNDING = -8.0, 1e-6  # in log density

_PRODUCTS = ("*", "/", "inprod", "%*%")
_EVEN = ("abs", "pow", "square", "cos", "cosh")

type _Families = tuple[tuple[str, ...], ...]


def exact_labellings(
    problem: Problem, sample: Callable[[int], Mapping[str, Array]]
) -> list[Labelling]:
    """Swaps of different variables that leave the whole density as it is.

    `sample(n)` gives up to n posterior draws of the free variables.
    """
    model, free = problem.bound, problem.bound.names_with(Role.FREE)
    cells = sum(block.cells.size for block in model.blocks)
    most = min(_MOST_SCREENED, max(4, _SCREENED_CELLS // max(cells, 1)))
    layouts = {name: problem.layouts[name] for name in free}
    if not (candidates := list(islice(_candidates(model, model, layouts), most))):
        return []
    one = {name: own[-1:] for name, own in sample(1).items()}
    shifted = [c.relabelled(one, np.roll(np.arange(c.count), 1)[None]) for c in candidates]
    likely = [
        c for c, same in zip(candidates, _unchanged(model, shifted, one), strict=True) if same
    ]
    few = sample(_TRIED_DRAWS) if likely else {}
    # A swap may hold only where the draws are, as that of weights does for groups of one size.
    rng, found = np.random.default_rng(0), list[Labelling]()
    with np.errstate(all="ignore"):
        drawn = Ancestral(model, model.blocks_with(Role.FREE) if few else []).draw(
            _TRIED_DRAWS, rng
        )
    tried = {
        name: np.vstack(
            [own, np.where(rng.random((len(own), 1)) < 0.4, drawn[name][: len(own)], own)]
        )
        for name, own in few.items()
    }
    for candidate in sorted(likely, key=lambda each: (-each.count, not each.only))[
        : 4 * _MOST_EXAMINED
    ]:
        is_new = not any(map(candidate.overlaps, found))
        images = [*candidate.swapped(tried), candidate.shuffled(tried, rng)]
        if is_new and _unchanged(model, images, tried).all():
            found.append(_with_best_key(replace(candidate, alike=True), few))
    return found


def _unchanged(
    model: BoundModel, images: Sequence[Mapping[str, Array]], values: Mapping[str, Array]
) -> Array:
    """For each image, whether every draw keeps its density."""
    own, *others = _log_densities(model, [values, *images], Role.FREE, Role.OBSERVED)
    return np.isclose(others, own, 1e-11, _ROUNDING).all(1)


def _log_densities(model: BoundModel, sets: Sequence[Mapping[str, Array]], *roles: Role) -> Array:
    """As (sets, draws), from one evaluation."""
    stacked = {name: np.concatenate([each[name] for each in sets]) for name in sets[0]}
    return log_density(model, stacked, roles).reshape(len(sets), -1)


def find_labellings(
    problem: Problem, model: BoundModel, values: Mapping[str, Array]
) -> list[Labelling]:
    """The symmetries that the evidence must count, given posterior draws `values`.

    They are the swaps that leave the likelihood unchanged, even if the priors differ, and in a
    mixture one that changes it only a little.
    """
    few = {name: own[:: max(1, len(own) // _TRIED_DRAWS)] for name, own in values.items()}
    layouts = {name: problem.layouts[name] for name in values}
    chosen = _chosen_among(problem.bound)
    is_mixture = bool(chosen) or not all(map(is_continuous, problem.bound.blocks_with(Role.FREE)))
    found: list[Labelling] = []
    ranked = _most_promising_first(model, _candidates(problem.bound, model, layouts), few)
    for candidate in islice((c for c in ranked if not any(map(c.overlaps, found))), _MOST_EXAMINED):
        fitted, whole = _changes(model, candidate.swapped(few), few)
        unseen, alike = (bool((np.abs(each) < _ROUNDING).all()) for each in (fitted, whole))
        plausible = is_mixture if candidate.count == 2 else not chosen.isdisjoint(candidate.names)
        if (unseen or (plausible and not found)) and np.median(whole, axis=1).max() > _NEGLIGIBLE:
            found.append(_with_best_key(replace(candidate, alike=alike), few))
    if math.prod(math.factorial(each.count) for each in found if not each.alike) > _MOST_SUMMED:
        names = ", ".join(name for each in found if not each.alike for name in each.names)
        raise ModelError(
            f"The evidence cannot be estimated: the components of {names} can swap labels in too "
            "many ways, and their priors differ.\nGive them the same prior, or put them in order."
        )
    return found


def _with_best_key(labelling: Labelling, values: Mapping[str, Array]) -> Labelling:
    """The labelling, set to order its components by the key that separates them most clearly."""
    gaps = np.diff(np.sort(labelling.keys(values), axis=1), axis=1)
    return replace(labelling, key=int(np.nan_to_num(gaps.mean(0) / gaps.std(0)).min(0).argmax()))


def _changes(
    model: BoundModel, images: Sequence[Mapping[str, Array]], values: Mapping[str, Array]
) -> tuple[Array, Array]:
    """How far each image moves the log likelihood, and the log density, as (images, draws)."""
    fitted, prior = (
        _log_densities(model, [values, *images], r) for r in (Role.OBSERVED, Role.FREE)
    )
    return fitted[1:] - fitted[0], (fitted + prior)[1:] - (fitted + prior)[0]


def _most_promising_first(
    model: BoundModel, candidates: Iterable[Labelling], values: Mapping[str, Array]
) -> list[Labelling]:
    """The swaps that the likelihood reads, by how little they change one draw's density."""
    inputs = (expr for b in model.blocks_with(Role.OBSERVED) for expr in b.statement.inputs)
    read = Formulas(model.spec.statements).names(*inputs)
    listed = [candidate for candidate in candidates if read.intersection(candidate.names)]
    one = {name: own[-1:] for name, own in values.items()}
    images = [image for candidate in listed for image in candidate.swapped(one)]
    sizes = np.abs(np.hstack(_changes(model, images, one))).clip(_ROUNDING)
    ends, ranks = np.cumsum([candidate.count - 1 for candidate in listed]), {}
    for candidate, own in zip(listed, np.split(sizes, ends.astype(int)), strict=False):
        fitted, whole = own.max(0)
        ranks[candidate] = (
            fitted,
            -candidate.count,
            whole,
            not candidate.only,
            len(candidate.names),
        )
    return sorted(listed, key=ranks.__getitem__)


def _chosen_among(bound: BoundModel) -> set[str]:
    """The variables behind whatever a random index, or `dnormmix`, chooses an element of."""
    reads = (
        Ref(read.name)
        for block in bound.blocks
        for term in block.terms
        for read in direct_reads(term)
        if read.picks or (block.law and block.law.distribution.name == "dnormmix")
    )
    return Formulas(bound.spec.statements).names(*reads)


def _candidates(
    written: BoundModel, model: BoundModel, layouts: Mapping[str, Layout]
) -> Iterator[Labelling]:
    """Swaps that the form of the model as `written` allows, the simplest of each kind first."""
    uses, curved = _uses(written)
    signed = [n for n, own in layouts.items() if own.lower == -own.upper and n in curved]
    sizes = dict.fromkeys([1, 2, len(signed) or 1, 3])
    signs = chain.from_iterable(combinations(signed, size) for size in sizes)
    free = model.blocks_with(Role.FREE)
    ends = {block.name: support_of(block).fixed_ends for block in free if not is_continuous(block)}
    ranges = {name: (lower.min(), upper.max()) for name, (lower, upper) in ends.items()}
    kinds = [
        (Labelling(model, 2, mirrored=dict.fromkeys(names, 0)) for names in signs),
        _column_signs(model, {name: layouts[name].shape for name in signed}),
        *(_swaps(model, layouts, uses, ranges, size) for size in range(2, _MOST_COMPONENTS + 1)),
    ]
    in_turn = chain.from_iterable(zip_longest(*(islice(kind, _MOST_TRIED) for kind in kinds)))
    return (candidate for candidate in in_turn if candidate)


def _column_signs(model: BoundModel, shapes: Mapping[str, tuple[int, ...]]) -> Iterator[Labelling]:
    """Sign flips of one factor among several: a column of loadings with a column of scores."""
    axes = [(n, at) for n, shape in shapes.items() for at in range(len(shape)) if len(shape) > 1]
    for pair in combinations(axes, 2):
        sizes = {shapes[name][at] for name, at in pair}
        if pair[0][0] != pair[1][0] and len(sizes) == 1 and max(sizes) <= _MOST_SEPARATE:
            for column in range(max(sizes)):
                only = {name: np.indices(shapes[name])[at].ravel() == column for name, at in pair}
                yield Labelling(model, 2, mirrored=dict.fromkeys(only, 0), only=only)


def _uses(model: BoundModel) -> tuple[dict[str, set[int]], set[str]]:
    """The data that each variable is combined with, and the variables whose sign may be lost."""
    uses: dict[str, set[int]] = {}
    curved: set[str] = set()
    pending: list[Term] = [term for block in model.blocks if block.needed for term in block.terms]
    while pending:
        if not isinstance(term := pending.pop(), Apply):
            continue
        pending += term.args
        data = [arg.value for arg in term.args if isinstance(arg, Fixed)]
        name = function_name(term)
        if name in _EVEN or (name in _PRODUCTS and not data):
            curved.update(parent for parent, _ in term.reads())
        for arg in term.args if name in _PRODUCTS else ():
            if isinstance(arg, Read):
                own = uses.setdefault(arg.name, set())
                own.update(hash(np.abs(each[:1000]).tobytes()) for each in data if each.size > 1)
    return uses, set(NameGraph(model.spec.statements).upstream(curved)) | curved


def _swaps(
    model: BoundModel,
    layouts: Mapping[str, Layout],
    uses: Mapping[str, set[int]],
    ranges: Mapping[str, tuple[float, float]],
    size: int,
) -> Iterator[Labelling]:
    """The ways in which `size` components might be written, the simplest first."""
    whole = (name for name in layouts if model.variables[name].has(Role.FREE).all())
    smooth = {name: layouts[name] for name in whole if not layouts[name].discrete}
    weights = [n for n, own in smooth.items() if (own.lower, own.upper, size) == (0, 1, 2)]
    named = {name: first for name, (first, last) in ranges.items() if last - first == size - 1}
    labels = [named, *([*({n: first} for n, first in named.items())] * (len(named) > 1)), {}]
    laws = {b.name: b.law.distribution.name for b in model.blocks_with(Role.FREE) if b.law}
    kinds: dict[object, list[str]] = {}
    for name, own in smooth.items() if size <= _MOST_SEPARATE else ():
        kinds.setdefault((laws[name], own.shape, frozenset(uses.get(name, ()))), []).append(name)
    possible = [family for kind in kinds.values() for family in combinations(kind[:12], size)]
    levels = takewhile(bool, (list(islice(_disjoint(possible, n), _MOST_TRIED)) for n in count()))
    along = _axes(smooth, size)
    for families in chain.from_iterable(levels):
        taken = {name for family in families for name in family}
        for axes in along:
            axes = {name: own for name, own in axes.items() if name not in taken}
            flips = [name for name in weights if name not in taken and name not in axes]
            flipped = [(), *combinations(flips, 1), *([flips] * (len(flips) > 1))]
            for names, coded in product(flipped, labels if named else [{}]):
                if axes or families or names or coded:
                    yield Labelling(model, size, axes, families, dict.fromkeys(names, 1), coded)


def _disjoint(possible: Sequence[tuple[str, ...]], number: int) -> Iterator[_Families]:
    """Each choice of so many families that share no variable."""
    if not number:
        yield ()
        return
    for at, family in enumerate(possible):
        rest = [other for other in possible[at + 1 :] if set(family).isdisjoint(other)]
        yield from ((family, *others) for others in _disjoint(rest, number - 1))


def _axes(layouts: Mapping[str, Layout], size: int) -> list[dict[str, list[int]]]:
    """Sets of axes of this length that may swap together: none, all, by name, and all but one."""
    every = [(n, at) for n, own in layouts.items() for at, k in enumerate(own.shape) if k == size]
    names = dict.fromkeys(layouts[name].axes[at].name for name, at in every)
    choices = [
        every,
        *([(n, at) for n, at in every if layouts[n].axes[at].name == name] for name in names),
        *([other for other in every if other != left_out] for left_out in every),
    ]
    return [
        {name: [at for other, at in chosen if other == name] for name, _ in chosen}
        for chosen in dict.fromkeys([(), *map(tuple, choices)])
    ]
