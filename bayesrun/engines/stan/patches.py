"""Every edit that is made to the C++ that stanc writes.

The edits rely on stanc's spelling, so each counts its matches and the tests check the counts. An
edit that matches nothing leaves a program that is right, only slower.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from bayesrun.engines.job import Program

VECTORS = Path(__file__).with_name("vectors")
_KERNELS = Path(__file__).with_name("kernels")
_STOCK_DENSITY = "log_prob_impl<propto__, jacobian__>(params_r, params_i, pstream)"
_LEAN_DENSITY = "bayesrun_log_prob<jacobian__>(*this, params_r, pstream)"
_RUN_ONCE = re.compile(
    r"(?m)^  (?=(?:model_model|(?:unconstrain_array|transform_inits)_impl|\w+_param_names)\()"
)
_TEXT = r'"(?:\\.|[^"\\])*"|//.*'  # a string or a comment
_TOKEN = re.compile(rf"{_TEXT}|(?:(?:stan::\w+|bayesrun)::\w+(?:<\s*propto__>)?)?\(|[{{}})]")
_WORD = re.compile(rf"{_TEXT}|(\w+)")
_LOCAL_VECTOR = "Eigen::Matrix<local_scalar_t__,-1,1>"
_DECLARATION = re.compile(rf"{_LOCAL_VECTOR} (\w+) =\s*{_LOCAL_VECTOR}::Constant$")
_VECTOR_KERNEL = "bayesrun::gaussian_"
_ASSIGN, _INDEXED, _KEEP = "stan::model::assign(", "stan::model::rvalue(", "vectors::ours("


def kernels_for(program: Program) -> dict[str, str]:
    """The C++ that stands in for our Stan functions, keyed by their names as `a|b`.

    `kernels/NAME.hpp` defines `bayesrun::NAME`, and any `auto NAME_...(` that begins a line.
    """
    kernels = {}
    for file in sorted(_KERNELS.glob("*.hpp")) if program.generated else ():
        code = file.read_text("utf-8")
        names = "|".join([file.stem, *re.findall(rf"(?m)^auto ({file.stem}_\w+)\(", code)])
        if re.search(rf"\b({names})\(", program.source):
            kernels[names] = code
    return kernels


def patched(code: str, program: Program) -> tuple[str, dict[str, int]]:
    """The edited C++, and the number of matches of each edit.

    To compile sooner, every program has two instances of its log density in place of sixteen (see
    header.hpp), and clang leaves the methods that run once unoptimised. A generated program,
    whose sizes and indices have been checked, also gets kernels and fast vectors.
    """
    counts = {"lean density": code.count(_STOCK_DENSITY)}
    code, kernels = code.replace(_STOCK_DENSITY, _LEAN_DENSITY), kernels_for(program)
    code, counts["unoptimised"] = _RUN_ONCE.subn("  __attribute__((optnone, noinline)) ", code)
    for names in kernels:
        calls = rf"(?<![\w:])({names})\((?!const )"  # a definition's first word is `const`
        code, counts[names] = re.subn(calls, r"bayesrun::\1(", code)
    if program.generated:
        tree = _brackets(code)
        for block in _blocks_of_density(tree):
            block.keep_local_vectors()
        code = tree.with_fast_vectors()
        counts["local vectors"] = code.count(f"= {_KEEP}")
        counts["vectors"] = len(re.findall(r"\bvectors::(?!stans)", code))
    return "".join([*kernels.values(), code]), counts


@dataclass(eq=False)
class _Bracket:
    """A call or a bracket, from opening to close. `reads_ours` if it indexes a Vector."""

    opening: str
    parts: list["str | _Bracket"] = field(default_factory=list)
    reads_ours: bool = False

    @property
    def inner(self) -> list["_Bracket"]:
        return [part for part in self.parts if isinstance(part, _Bracket)]

    def with_fast_vectors(self, within_ours: bool = False) -> str:
        """The text, with calls sent to vectors/for_stan.hpp and their results turned back."""
        ours = self._is_ours()
        inside = "".join(p if isinstance(p, str) else p.with_fast_vectors(ours) for p in self.parts)
        if not ours:
            return self.opening + inside
        call = re.sub(r"^stan::\w+::", "vectors::", self.opening) + inside
        stays = within_ours or self.opening == _KEEP
        return call if stays else f"vectors::stans({call})"

    def keep_local_vectors(self) -> None:
        """Make a Vector of each local of this block that is set once and read only by our calls.

        That saves turning it into one of Stan's nodes for each element, and back at each use.
        """
        for place, text in enumerate(self.parts):
            if not (isinstance(text, str) and (declared := _DECLARATION.search(text))):
                continue
            name, later = declared[1], _Bracket("", self.parts[place + 2 :])
            setting, *readers = [*later._naming(name)] or [later]
            whole = setting.opening == _ASSIGN and setting in self.parts and not setting._indices()
            if whole and readers and all(reader._can_read_ours() for reader in readers):
                self.parts[place : place + 2] = text[: declared.start()], ""
                self.parts[self.parts.index(setting)] = setting._as_definition(name)
                for reader in readers:
                    reader.reads_ours = reader.opening == _INDEXED

    def _as_definition(self, name: str) -> "_Bracket":
        """`const auto name = vectors::ours(value)`, from `assign(name, value, "message")`."""
        parts = [*self.parts]
        parts[0] = str(parts[0]).partition(",")[2]
        parts[-1] = str(parts[-1]).rpartition(",")[0] + ")"
        return _Bracket(f"const auto {name} = ", [_Bracket(_KEEP, parts)])

    def _naming(self, name: str) -> Iterator["_Bracket"]:
        """For each use of the name, the innermost call round it, or else the outermost block."""
        for part in self.parts:
            if isinstance(part, str):
                yield from [self] * _WORD.findall(part).count(name)
            else:
                yield from (part if part.opening == "{" else each for each in part._naming(name))

    def _indices(self) -> list[str]:
        kinds = (re.fullmatch(r"stan::model::index_(\w+)\(", part.opening) for part in self.inner)
        return [kind[1] for kind in kinds if kind]

    def _can_read_ours(self) -> bool:
        if self.opening == _INDEXED:
            return self._indices() in (["multi"], ["uni"], ["min_max"])
        return self._is_ours()

    def _is_ours(self) -> bool:
        if self.opening == _INDEXED:
            return self.reads_ours or self._indices() == ["multi"]
        called = re.match(r"stan::math::(\w+)", self.opening)
        own = self.opening.startswith((_KEEP, _VECTOR_KERNEL))
        return own or bool(called and called[1] in _vector_functions())


def _blocks_of_density(bracket: _Bracket, within: bool = False) -> Iterator[_Bracket]:
    """Every block of the method that computes the log density."""
    is_next = False
    for part in bracket.parts:
        if isinstance(part, str):
            is_next = is_next or part.endswith("log_prob_impl")
        elif part.opening == "{":
            yield from _blocks_of_density(part, within or is_next)
            is_next = False
    if within:
        yield bracket


def _brackets(code: str) -> _Bracket:
    open_ones, read = [_Bracket("")], 0
    for token in _TOKEN.finditer(code):
        if token[0][0] in '"/':  # a string or a comment
            continue
        closes = token[0] in ")}"
        open_ones[-1].parts.append(code[read : token.end() if closes else token.start()])
        read = token.end()
        if closes:
            open_ones.pop()
        else:
            open_ones[-1].parts.append(inner := _Bracket(token[0]))
            open_ones.append(inner)
    open_ones[0].parts.append(code[read:])
    return open_ones[0]


@cache
def _vector_functions() -> frozenset[str]:
    header = (VECTORS / "for_stan.hpp").read_text("utf-8")
    return frozenset(re.findall(r"(?m)^(?:VECTORS_\w+\(|auto )(\w+)", header))
