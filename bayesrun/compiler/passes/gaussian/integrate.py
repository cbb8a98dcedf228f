"""Marginalize the unknowns that are jointly normal given the data and the others.

    for (j in 1:J) { a[j] ~ dnorm(mu, tau_a) }
    for (k in 1:K) { b[k] ~ dnorm(0, tau_b) }
    for (i in 1:N) { y[i] ~ dnorm(a[g[i]] + b[h[i]], tau) }

becomes, with `mu` normal too,

    atoms <- c(1, tau_a, tau_b, tau)
    target += gaussian_log_integral(atoms, ...) + (J * log(tau_a) + ... + N * log(tau)) / 2
    latent <- gaussian_transport(white, ..., atoms, ...) # drawn afterwards: a, b and mu

Stan samples the three precisions alone. The sparse factor does what suits the structure: it takes
nested effects group by group, a series as a Kalman filter would, and dense coefficients from their
cross-products (Rue and Held, Gaussian Markov Random Fields, 2005).
"""

from functools import partial

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.completion import Values
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import constant, loop_up_to
from bayesrun.compiler.passes.gaussian.cholesky import LOG_INTEGRAL, SparseGaussian, sparse
from bayesrun.compiler.passes.gaussian.spellings import latent_variables
from bayesrun.compiler.passes.gaussian.structure import Structure
from bayesrun.compiler.passes.gaussian.system import (
    MOST_WORK,
    Joint,
    Pairs,
    System,
    Terms,
    arguments,
    joined,
    transport,
    white_noise,
)
from bayesrun.compiler.passes.marginalize.conjugate import has_closed_form
from bayesrun.compiler.passes.table import Table
from bayesrun.compiler.targets import Target
from bayesrun.language.catalog.densities import LOG_2PI
from bayesrun.language.spec.expressions import Expr, Law, LogDensity, Ref, call, ref
from bayesrun.language.spec.statements import Factor, Stochastic

_WORK_PER_TERM = 300  # beyond this, sampling the effects is quicker than factorising
_MANY_COEFFICIENTS = 100
_SAFE_SHARE, _DRAWS_CHECKED = 1e-11, 400


def integrate_gaussians(bound: BoundModel, context: Context) -> Rewrite | None:
    structure, names, listed = latent_variables(bound, partial(_chosen, context))
    if context.widening or not names:
        return None
    system, normal = System(structure, names), {}
    for block in structure.densities:
        if structure.is_latent(block, names) or not structure.read_by(block).isdisjoint(names):
            rows = structure.normal(block)
            assert rows
            normal[block] = system.add_normal(rows[0])
    terms, pairs = joined(system.terms), joined(system.pairs)
    most_work = min(_WORK_PER_TERM * len(terms.form), MOST_WORK)
    if not (ordering := system.ordering(terms, pairs, most_work)):
        return None
    shift, offsets = _rough_solution(system, terms, pairs)
    gaussian = system.assembled(_centred(system, terms, shift, offsets), pairs, ordering)
    if gaussian.multiples.nnz > MOST_WORK:
        return None

    draft = Draft(structure.bound)
    atoms = system.atoms.install(draft)
    given: Expr = atoms
    if offsets.any():
        given = call("c", atoms, atoms - Ref(draft.add_data("atom_offsets", offsets)))
    args = arguments(draft, given, gaussian)
    drawn = transport(draft, white_noise(draft, system.size), gaussian, args)
    centre = Ref(draft.add_data("latent_centre", ordering.arranged(shift)))
    joint = Joint.define(draft, system, ordering.position, drawn + centre)
    _replace_statements(draft, joint, list(normal))
    draft.statements.append(Factor(call(LOG_INTEGRAL, *args)))
    _add_normalisers(draft, normal, atoms)
    return Rewrite(
        draft.bind(),
        f"Integrated out {listed} (jointly normal), to be drawn exactly afterwards.",
        joint.recover,
        partial(_is_accurate, gaussian, atoms.name, offsets),
    )


def _chosen(context: Context, structure: Structure) -> list[str]:
    """None of a plain regression or of a single layer, which have quicker forms."""
    names = structure.jointly_normal(structure.priors, with_data=True)
    layers = [name for name in names if structure.is_hierarchical(name)]
    if len(layers) == 1 and has_closed_form(structure.bound, structure.priors[layers[0]], context):
        return []
    return names if layers or structure.size(*names) > _MANY_COEFFICIENTS else []


def _rough_solution(system: System, terms: Terms, pairs: Pairs) -> tuple[Array, Array]:
    """Values of the latent cells, and of the atoms that stand alone, with small residuals.

    Squaring residuals about these loses no digits to a large mean. Rows of unknown precision are
    fitted first, which shows their units, and those of known precision are then weighed in.
    """
    from scipy.sparse.linalg import lsqr

    used = (terms.atom == 0) | (terms.cell == system.size)
    form, cell, atom, weight = (column[used] for column in terms)
    known, size = (cell == system.size) & (atom == 0), system.size + system.atoms.count
    design = sparse(np.where(known, 0, weight), form, cell + atom, (system.forms, size))
    gaps = -np.bincount(form[known], weight[known], system.forms)
    fixed = (pairs.atom == 0) & (pairs.left == pairs.right)
    roots = np.sqrt(np.abs(np.bincount(pairs.left[fixed], pairs.weight[fixed], system.forms)))
    scales, solution = 1.0 * (roots == 0), np.zeros(size)
    for _ in range(3):
        scaled = design * scales[:, None]
        norms = np.sqrt((scaled * scaled).sum(0))
        norms[norms == 0] = np.inf
        step = lsqr(scaled / norms, gaps * scales, atol=1e-12, btol=1e-12, iter_lim=30)[0] / norms
        solution, gaps = solution + step, gaps - design @ step
        spread = np.sqrt(np.square(gaps[roots == 0]).sum() / max(1, (roots == 0).sum()))
        scales = np.where(roots > 0, roots, 1 / spread if spread else roots.max() or 1)
    return np.append(solution[: system.size], 0), solution[system.size :]


def _centred(system: System, terms: Terms, shift: Array, offsets: Array) -> Terms:
    """The forms as functions of the cells less `shift`, and of lone atoms less their offsets.

    Those differences are numbered after the atoms themselves.
    """
    one = np.full(len(terms.form), system.size)
    lone = (terms.cell == system.size) & (offsets[terms.atom] != 0)
    rest = Terms(terms.form, one, 0 * one, terms.weight * offsets[terms.atom] * lone)
    moved = Terms(terms.form, one, terms.atom, terms.weight * shift[terms.cell])
    whole = joined([terms._replace(atom=terms.atom + lone * len(offsets)), moved, rest])
    return Terms(*(column[whole.weight != 0] for column in whole))


def _replace_statements(draft: Draft, joint: Joint, blocks: list[Block]) -> None:
    for block in joint.system.blocks:
        draft.swap(block.statement, joint.definition(draft, block))
    observed = {id(b.statement): b.statement for b in blocks if b.role == Role.OBSERVED}
    for statement in observed.values():
        rest = [block.scope for block in draft.bound.blocks_of(statement) if block not in blocks]
        draft.swap(statement, *([draft.restricted(statement, rest, "other")] if rest else []))


def _add_normalisers(draft: Draft, normal: dict[Block, Pairs], atoms: Ref) -> None:
    """Each row's log density where its residual is zero."""
    total, scalar = 0.0, []
    for block, pairs in normal.items():
        statement = block.statement
        assert isinstance(statement, Stochastic)
        if block.cells.size > len(block):
            draft.statements.append(_matrix_normaliser(draft, block, statement.law))
            continue
        scalar.append(pairs.atom)
        total += (np.log(pairs.weight) - LOG_2PI).sum() / 2
        if statement.law.name == "dlnorm":
            total -= np.log(draft.bound.variables[block.name].value[block.cells]).sum()
    halves = np.bincount(np.concatenate([[0], *scalar])) / 2
    if len(used := np.flatnonzero(halves[1:]) + 1):
        loop = loop_up_to(draft, "precision", len(used))
        half = ref(draft.add_data("precision_power", halves[used]), Ref(loop.counter))
        at = ref(draft.add_data("precision_at", used + 1), Ref(loop.counter))
        draft.statements.append(Factor(half * call("log", ref(atoms.name, at)), loops=(loop,)))
    draft.statements.append(constant(draft, Target.STAN, block.statement, total))


def _matrix_normaliser(draft: Draft, block: Block, law: Law) -> Factor:
    """The law itself rejects a matrix that is not positive definite."""
    table, which = Table.of(block, *law.args[1:]).settled().distinct()
    table, count = table.with_column("count", np.bincount(which))
    zero: Expr = Ref(draft.add_data("zeros", np.zeros(block.flat_cells.shape[1])))
    density = LogDensity(zero, Law(law.name, (zero, *table.exprs)))
    loop, (term,) = table.with_exprs(count * density).install(draft, block.name)
    return Factor(term, loops=(loop,), place=block.statement.place)


def _is_accurate(gaussian: SparseGaussian, name: str, offsets: Array, values: Values) -> bool:
    """Whether nearly all draws keep well clear of where the factorisation loses its digits."""
    atoms = values(name)
    atoms = atoms[:: 1 + len(atoms) // _DRAWS_CHECKED]
    with np.errstate(all="ignore"):
        integrals = gaussian.log_integral(np.hstack([atoms, atoms - offsets]), _SAFE_SHARE)
    return bool(np.isnan(integrals).mean() < 0.01)
