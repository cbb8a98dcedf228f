"""Legal, distinct Stan names that stay close to the user's."""

import re
from collections.abc import Iterable

from bayesrun.compiler.codegen.text import ascii_name
from bayesrun.language.catalog.stan_library import stan_function_names

_RESERVED = """
    for in while repeat until if then else true false target struct typedef export auto extern var
    static int real complex vector simplex unit_vector sum_to_zero_vector sum_to_zero_matrix
    ordered positive_ordered row_vector matrix complex_vector complex_row_vector complex_matrix
    cholesky_factor_corr cholesky_factor_cov corr_matrix cov_matrix column_stochastic_matrix
    row_stochastic_matrix array tuple functions model data parameters quantities transformed
    generated profile return break continue void print reject fatal_error lower upper offset
    multiplier jacobian get_lp increment_log_prob model_model
"""
_LEGAL = re.compile(r"(?!jags_)[A-Za-z][A-Za-z0-9_]*(?<!__)(?<!_lupdf)(?<!_lupmf)")


class Names:
    def __init__(self, written: Iterable[str]) -> None:
        self._taken = {*_RESERVED.split(), *stan_function_names()}
        self._counters: dict[str, str] = {}
        names = list(dict.fromkeys(written))
        self._of = {n: n for n in names if _LEGAL.fullmatch(n) and n not in self._taken}
        self._taken.update(self._of)
        self.renamed = {self.fresh(name): name for name in names if name not in self._of}
        self._of |= {old: new for new, old in self.renamed.items()}
        self._taken.update(names)

    def __getitem__(self, name: str) -> str:
        return self._of.get(name, name)

    def counter(self, hint: str) -> str:
        """A name for loops of ours that never nest, so that they can all share it."""
        if hint not in self._counters:
            self._counters[hint] = self.fresh(hint)
        return self._counters[hint]

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"[._]+", "_", ascii_name(hint)).rstrip("_")
        stem = stem if _LEGAL.fullmatch(stem) else f"x_{stem}_x"
        name, count = stem, 1
        while name in self._taken:
            name = f"{stem}_{count if count > 1 else ''}"
            count += 1
        self._taken.add(name)
        return name
