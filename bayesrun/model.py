"""The one class that users write or load, and everything that they can ask of it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesrun.compiler.targets import Backend, Engine, Target
from bayesrun.errors import ModelError
from bayesrun.language.python.form import PythonForm
from bayesrun.language.spec.statements import Spec

if TYPE_CHECKING:
    from bayesrun.fit import Fit
    from bayesrun.inference.grid.grid import Grid
    from bayesrun.inference.mcmc.stan_text import StanText
    from bayesrun.inference.prior.prior import Prior
    from bayesrun.inference.prior.simulate import Simulation
    from bayesrun.inference.quap import Quap
    from bayesrun.plots.diagram.drawing import Diagram

type Inits = Mapping[str, Any] | str | PathLike[str]


class Model(PythonForm):
    """A Bayesian model. Subclass it, or use `from_jags`, `from_stan` or `from_file`.

    Example:
        coin = Model.from_jags("model { theta ~ dbeta(1, 1)  k ~ dbin(theta, N) }")
        coin.fit({"k": 7, "N": 24}).summary()
    """

    _stan: StanText | None = None

    @staticmethod
    def from_jags(text: str) -> Model:
        """A model from its text in JAGS or BUGS. It runs on either engine.

        Args:
            text: The whole `model { ... }`, with any `data` block.

        Example:
            Model.from_jags("model { theta ~ dbeta(1, 1)  k ~ dbin(theta, N) }")
        """
        from bayesrun.language.bugs.parser import parse_model

        return model_of(parse_model(_text(text)))

    @staticmethod
    def from_stan(text: str) -> Model:
        """A model from the text of a Stan program. It runs as written, on Stan only.

        Args:
            text: The whole program.

        Example:
            Model.from_stan("parameters { real x; } model { x ~ normal(0, 1); }")
        """
        from bayesrun.inference.mcmc.stan_text import StanText

        return model_of(StanText(_text(text)))

    @staticmethod
    def from_file(path: str | PathLike[str]) -> Model:
        """A model from a file of BUGS text, a `.stan` program, or a `.py` file with a subclass.

        Args:
            path: The file. One that ends in `.py` is run, as by `import`.

        Example:
            Model.from_file("models/coin.jags")
        """
        if "{" in str(path) and "~" in str(path) and not os.path.isfile(path):  # noqa: PTH113
            raise ModelError("This is a model's text, not a file.\nUse Model.from_jags(text).")
        if not (path := Path(path).expanduser()).is_file():
            raise ModelError(f"There is no model file {path}.\nCheck its name and folder.")
        if path.suffix.lower() == ".py":
            from bayesrun.language.python.scripts import class_in

            return class_in(path, Model)()
        if path.suffix.lower() == ".stan":
            from bayesrun.inference.mcmc.stan_text import StanText

            return model_of(StanText.read(path))
        from bayesrun.language.bugs.parser import read_model

        return model_of(read_model(path))

    def fit(
        self,
        data: Any = None,
        *,
        backend: Backend = "auto",
        chains: int = 4,
        draws: int | None = None,
        warmup: int | None = None,
        thin: int = 1,
        inits: Inits | Sequence[Inits] | None = None,
        seed: int | None = None,
        monitor: Sequence[str] | str | None = None,
        optimize: bool = True,
        options: Mapping[str, Any] | None = None,
        time_limit: float | None = None,
        cache: str | PathLike[str] | None = None,
        progress: bool | None = None,
    ) -> Fit:
        """Sample the posterior with JAGS or Stan, until the chains converge.

        A fit that has not converged is returned with a `ConvergenceWarning`. After Ctrl-C, the
        `KeyboardInterrupt` has the draws so far as its `fit`.

        Args:
            data: A mapping, a table, a file's path, or a list of these.
            backend: The engine. "auto" starts with the one that should be quicker, and changes
                if the draws show that the other will be.
            chains: The number of chains, which run side by side.
            draws: Exactly this many per chain, in place of as many as are needed.
            warmup: Iterations per chain that tune the engine and are discarded.
            thin: Keep one iteration in this many.
            inits: Starting values, as a mapping or a file, or a list with one for each chain.
            seed: The same seed gives the same draws. By default one is drawn, as `fit.seed`.
            monitor: What frames and plots show: variables, slices such as "b[,1]", or "deviance".
            optimize: False runs the model as written, without the exact rewrites.
            options: The engine's own, such as `{"adapt_delta": 0.95}`.
            time_limit: Seconds, after which the draws so far are judged and returned.
            cache: A folder. The same call loads a finished fit from it, or carries on with one
                that was stopped.
            progress: Whether to show progress. By default, on a terminal or in a notebook.

        Example:
            fit = model.fit("touch.csv", seed=1)
            fit.summary()
        """
        from bayesrun.engines.jags import sampler as jags
        from bayesrun.inference.mcmc.settings import Settings, shows_progress

        settings = Settings.checked(
            backend=backend, chains=chains, draws=draws, warmup=warmup, thin=thin, inits=inits,
            seed=seed, monitor=monitor, optimize=optimize, options=options, time_limit=time_limit,
        )  # fmt: skip
        definition = definition_of(self)
        if backend != Target.STAN and isinstance(definition, Spec):
            jags.warm(settings.chains)  # the workers start while the rest is imported
        from bayesrun.inference.mcmc.driver import run_fit
        from bayesrun.inference.mcmc.planning import pose

        seeded = settings.seeded()
        subject = pose(definition, data, seeded.seed or 0)
        show = shows_progress(progress)
        if cache is None:
            return run_fit(subject, seeded, show).warn()
        from bayesrun.inference.storage.cache import cached

        return cached(Path(cache), subject, settings, seeded, show).warn()

    def source(self, backend: Engine = "jags", data: Any = None, *, optimize: bool = False) -> str:
        """The model as the text of a JAGS or Stan program.

        Args:
            backend: The engine.
            data: As for `fit`. Stan needs them, and so does `optimize`.
            optimize: True applies the rewrites, as a default fit does.

        Example:
            print(model.source("stan", "touch.csv"))
        """
        from bayesrun.inference.mcmc.export import stand_alone

        return stand_alone(definition_of(self), data, backend, optimize).source

    def grid(self, data: Any = None, points: int | Mapping[str, Any] = 20) -> Grid:
        """The posterior of a few parameters, computed at every point of a grid.

        Args:
            data: As for `fit`. Without them, the grid holds the prior.
            points: How many values each parameter takes, or a mapping from names to numbers or
                to the values themselves.

        Example:
            globe.grid({"w": 6, "n": 9}, points=100)
        """
        from bayesrun.inference.grid.grid import grid

        return grid(spec_of(self), data, points)

    def quap(self, data: Any = None, *, draws: int = 4000, seed: int | None = None) -> Quap:
        """The quadratic (Laplace) approximation: a normal distribution at the posterior's mode.

        Args:
            data: As for `fit`.
            draws: How many draws of the approximation its frames and plots use.
            seed: For those draws.

        Example:
            globe.quap({"w": 6, "n": 9}).summary()
        """
        from bayesrun.inference.quap import quap

        return quap(spec_of(self), data, draws, seed)

    def prior(self, data: Any = None, *, draws: int = 4000, seed: int | None = None) -> Prior:
        """Draws from the prior, and of the outcomes from the prior predictive distribution.

        Args:
            data: As for `fit`. They give sizes and predictors; the outcomes are set aside.
            draws: How many to make.
            seed: For the draws.

        Example:
            globe.prior({"n": 9})["w"].mean()
        """
        from bayesrun.inference.prior.prior import prior
        from bayesrun.inputs.uncensored import for_prior

        return prior(*for_prior(spec_of(self), data), draws, seed)

    def simulate(
        self, data: Any = None, *, values: Mapping[str, Any] | None = None, seed: int | None = None
    ) -> Simulation:
        """A simulated data set, which `fit` accepts. Its `truth` has the parameters behind it.

        Args:
            data: As for `fit`. They give sizes and predictors.
            values: Parameters to fix, by name. The rest are drawn from the prior.
            seed: For the draws.

        Example:
            globe.fit(globe.simulate({"n": 9}, values={"p": 0.7}))
        """
        from bayesrun.inference.prior.simulate import simulate
        from bayesrun.inputs.uncensored import for_simulation

        return simulate(*for_simulation(spec_of(self), data), values, seed)

    def log_density(self, values: Mapping[str, Any], data: Any = None) -> float:
        """The log prior plus the log likelihood, which is -inf outside the support.

        Args:
            values: Every parameter that the data depend on, by name.
            data: As for `fit`.

        Example:
            globe.log_density({"p": 0.5}, {"w": 6, "n": 9})
        """
        from bayesrun.inference.direct import log_density_at

        return log_density_at(spec_of(self), values, data)

    def graph(self, data: Any = None) -> Diagram:
        """The model's diagram, in the notation of Lee and Wagenmakers.

        Args:
            data: As for `fit`. They say which nodes are observed, and so shaded.

        Example:
            model.graph("touch.csv").save("touch.svg")
        """
        from bayesrun.inputs.prepare import prepare
        from bayesrun.plots.diagram.drawing import Diagram

        spec = spec_of(self)
        values = {} if data is None else prepare(spec, data, need_outcomes=False).values
        return Diagram(spec, values)

    def __repr__(self) -> str:
        from bayesrun.compiler.codegen.jags import bugs_program

        return self._stan.source if self._stan else bugs_program(self.spec, {}).source


def model_of(definition: Spec | StanText) -> Model:
    """The `Model` for a spec or a Stan program."""
    model = Model.__new__(Model)
    if isinstance(definition, Spec):
        model.spec = definition
    else:
        model._stan = definition
    return model


def definition_of(model: Model) -> Spec | StanText:
    """A model's spec, or its Stan program."""
    if not isinstance(model, Model):  # in `Coin.fit(data)`, the data arrive as `self`
        raise ModelError(
            "A model is needed here.\nMake one by calling its class, with the brackets, as in "
            "Coin().fit(data), or with Model.from_file(path)."
        )
    return model._stan or model.spec


def spec_of(model: Model) -> Spec:
    """A model's spec. Hand-written Stan has none, which is an error."""
    definition = definition_of(model)
    if not isinstance(definition, Spec):
        raise ModelError(
            f"{definition.file} is hand-written Stan, which can only be fitted.\n"
            "Write the model in BUGS or Python to do more with it."
        )
    return definition


def _text(text: object) -> str:
    if not isinstance(text, str):
        raise ModelError(
            f"A model's text is a str, but this is a {type(text).__name__}.\n"
            "For a file, use Model.from_file(path)."
        )
    return text
