"""A program and its data, for JAGS or CmdStan to run without bayesrun."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.codegen.jags import jags_program
from bayesrun.compiler.problem import Problem
from bayesrun.compiler.targets import ENGINES, Target
from bayesrun.engines import stan
from bayesrun.engines.jags import dump
from bayesrun.engines.job import Program
from bayesrun.errors import ModelError
from bayesrun.inference.mcmc.handwritten import StanProblem, StanText
from bayesrun.inference.mcmc.plan import Plan
from bayesrun.inference.mcmc.planning import plan_for
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.mcmc.translation import Translation
from bayesrun.language.spec.statements import Spec

_SCRIPT = """\
{modules}model in "model.jags"
data in "data.R"
compile, nchains(1)
parameters in "inits.R"
initialize
update 1000
{monitors}update 1000
coda *
"""


def stand_alone(model: Spec | StanText, data: Any, backend: str, optimize: bool) -> Program:
    if data is None and isinstance(model, StanText) and backend == Target.STAN:
        return model.program({})
    # What WinBUGS text means in JAGS depends on the data.
    needs_no_data = isinstance(model, Spec) and model.dialect.name != "WinBUGS"
    if data is None and needs_no_data and backend == Target.JAGS and not optimize:
        assert isinstance(model, Spec)
        return jags_program(model, {})
    return _program(_plan(model, data, backend, optimize))


def export(model: Spec | StanText, data: Any, backend: str, optimize: bool, folder: Path) -> str:
    """Write the files, and say how to run them."""
    plan = _plan(model, data, backend, optimize)
    program, inits = _program(plan), plan.inits(plan.starts((0,))[0])
    if backend == Target.STAN:
        files = {"data.json": stan.data_file(program.data), "inits.json": stan.data_file(inits)}
        advice = "build model.stan, then run: ./model sample data file=data.json init=inits.json"
    else:
        script = _SCRIPT.format(
            modules="".join(f"load {name}\n" for name in program.modules),
            monitors="".join(f"monitor {name}\n" for name in program.outputs or ()),
        )
        files = {"data.R": dump.data_file(program.data), "inits.R": dump.data_file(inits)}
        files["run.jags"], advice = script, "run: jags run.jags"
    files[f"model.{backend}"] = program.source
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return f"Wrote {', '.join(sorted(files))} in {folder}. There, {advice}"


def _plan(model: Spec | StanText, data: Any, backend: str, optimize: bool) -> Plan:
    if backend not in ENGINES:
        raise ModelError(f'backend is {backend!r}.\nUse "jags" or "stan".')
    subject = (
        StanProblem.pose(model, data) if isinstance(model, StanText) else Problem.pose(model, data)
    )
    if isinstance(subject, Problem) and (backend == Target.STAN or optimize):
        subject.require_observations()
    return plan_for(subject, Settings(backend=backend, chains=1, optimize=optimize))


def _program(plan: Plan) -> Program:
    """With the derived variables too, which a fit would compute for itself."""
    if not isinstance(plan, Translation):
        return plan.program
    if plan.backend == Target.STAN:
        from bayesrun.compiler.codegen.stan import stan_program

        return stan_program(plan.model, report=plan.problem.bound).program
    printed = {old: new for new, old in plan.program.names.items()}
    present = plan.model.names_with(Role.FREE, Role.FORWARD, Role.DERIVED)
    shown = [name for name in plan.problem.default_shown if name in present]
    return replace(plan.program, outputs=tuple(printed.get(name, name) for name in shown))
