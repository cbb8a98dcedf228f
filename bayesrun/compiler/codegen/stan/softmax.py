"""Weights of `dcat` and `dmulti` that are exponentials, kept on the log scale.

    w[k] <- exp(eta[k]);  p[k] <- w[k] / sum(w);  y ~ dcat(p)    ->    y ~ categorical_logit(eta)

Both laws normalise their weights, so dividing by the total can be left out too.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesrun.compiler.codegen.stan.site import Site
from bayesrun.language.spec.expressions import Call, Expr, Law, LogDensity, Ref, call
from bayesrun.language.spec.statements import Deterministic, Factor


class LogWeights:
    """Gives weights a twin on the log scale. `added` are the statements that compute the twins."""

    def __init__(self, derived: Sequence[Site]) -> None:
        self.added: list[Site] = []
        self._logs: dict[tuple[str, int | None], str | None] = {}
        self._definitions: dict[str, list[tuple[Site, Deterministic]]] = {}
        for site in derived:
            assert isinstance(site.statement, Deterministic)
            self._definitions.setdefault(site.subject, []).append((site, site.statement))

    def applied(self, term: Site) -> Site:
        match term.statement:
            case Factor(LogDensity(y, Law("dcat" | "dmulti", (Ref() as weights, *rest)) as law)):
                sliced = [n for n, index in enumerate(weights.indices) if term.rank(index)] or [0]
                if term.rank(weights) == 1 and (name := self._log(weights.name, sliced[0])):
                    law = replace(law, args=(call("exp", replace(weights, name=name)), *rest))
                    return term.with_statement(replace(term.statement, value=LogDensity(y, law)))
        return term

    def _log(self, name: str, axis: int | None) -> str | None:
        """The name of the variable's logs, which may be off by a constant along the axis."""
        if (name, axis) not in self._logs:
            self._logs[name, axis] = None
            self._logs[name, axis] = self._made(name, axis)
        return self._logs[name, axis]

    def _made(self, name: str, axis: int | None) -> str | None:
        if not (definitions := self._definitions.get(name)):
            return None
        symbols = definitions[0][0].symbols
        known = symbols.variables[name].value[symbols.variables[name].known]
        alone = len(definitions) == 1 and not len(known)
        logs = [self._log_of(*each, axis if alone else None) for each in definitions]
        if None in logs or not ((known > 0) & np.isfinite(known)).all():
            return None
        twin = symbols.add_unknown(f"log_{name}", name, np.log(symbols.variables[name].value))
        for (site, statement), log in zip(definitions, logs, strict=True):
            assert log
            changed = replace(statement, target=replace(statement.target, name=twin), value=log)
            self.added.append(replace(site, statement=changed, subject=twin))
        return twin

    def _log_of(self, site: Site, statement: Deterministic, axis: int | None) -> Expr | None:
        match statement.value:
            case Call("exp", (log,)) if site.is_finite(log):
                return log
            case Call("/", (Ref(name) as part, Call("sum", (Ref(total),)) as divisor)):
                if name != total or axis is None or site.rank(statement.target):
                    return None
                others = list(statement.target.indices)
                varying = site.counters_in(others.pop(axis)) if others else []
                # The divisor's counters must be pinned down by the indices that do not vary.
                pinned = {counter for counter in site.counters if Ref(counter) in others}
                if varying and set(site.counters_in(divisor)) <= pinned - set(varying):
                    twin = self._log(name, None)
                    return replace(part, name=twin) if twin else None
        return None
