"""The distributions of the Python form, from the parameters that people use to JAGS's."""

import functools
import inspect
from collections.abc import Callable

from bayesrun.language.python.declarations import Random
from bayesrun.language.python.nodes import (
    Constant,
    Dim,
    Node,
    Operand,
    Spread,
    applied,
    as_node,
    checked_dims,
)
from bayesrun.language.python.source_lines import misuse

type Alternative = Operand | None  # one of several ways to give a parameter

_INVERSE_LINKS = {"logit": "ilogit", "probit": "phi", "log": "exp"}


def distribution[**P](make: Callable[P, Node]) -> Callable[P, Node]:
    """Decorates a constructor, to explain a call that does not fit it, as with an unnamed sd."""

    @functools.wraps(make)
    def checked(*args: P.args, **named: P.kwargs) -> Node:
        signature = inspect.signature(make)
        try:
            signature.bind(*args, **named)
        except TypeError as error:
            shown = ", ".join(
                f"{name}=..." if parameter.kind is parameter.KEYWORD_ONLY else name
                for name, parameter in signature.parameters.items()
            )
            raise misuse(
                f"{make.__name__}: {error}.",
                f"Its parameters are ({shown}). Name those with =, as conventions differ.",
            ) from None
        node = make(*args, **named)
        assert isinstance(node, Random)
        node.title = make.__name__
        return node

    return checked


def random(law: str, *args: Operand, dim: Dim | None = None) -> Node:
    """A draw from the catalog's distribution `law`, with arguments as JAGS takes them."""
    return Random(law, tuple(map(as_node, args)), None if dim is None else checked_dims([dim])[0])


def one_of(**choices: Operand | None) -> tuple[str, Node]:
    """The name and the value of the one alternative that was given."""
    given = [(name, value) for name, value in choices.items() if value is not None]
    if len(given) != 1:
        raise misuse(f"Give exactly one of {' or '.join(f'{name}=' for name in choices)}.")
    return given[0][0], as_node(given[0][1])


def positive(name: str, value: Operand) -> Node:
    """Marks an sd or a scale to be checked, since squaring it to a precision hides its sign."""
    node = as_node(value)
    if isinstance(node, Constant) and (node.values <= 0).any():
        raise misuse(f"{name} must be above 0, but is {node.values.min():g}.")
    return node if isinstance(node, Constant) else Spread(name, node)


def precision_from(**choices: Operand | None) -> Node:
    name, value = one_of(**choices)
    return value if name == "precision" else applied("pow", positive(name, value), -2)


def rate_from(rate: Operand | None, scale: Operand | None) -> Node:
    name, value = one_of(rate=rate, scale=scale)
    return value if name == "rate" else 1 / positive(name, value)


def unlinked(**choices: Operand | None) -> Node:
    """The parameter, given either as itself or on the scale of a link."""
    name, value = one_of(**choices)
    return applied(_INVERSE_LINKS[name], value) if name in _INVERSE_LINKS else value


def _weights(p: Alternative, logit: Alternative) -> Node:
    name, value = one_of(p=p, logit=logit)
    return applied("exp", value) if name == "logit" else value


@distribution
def Normal(mean: Operand, *, sd: Alternative = None, precision: Alternative = None) -> Node:
    """The normal, or Gaussian, distribution.

    Args:
        mean: Its centre.
        sd, precision: The standard deviation, or 1 / sd**2. Give one, by name.

    Example:
        y = Normal(a + b * x, sd=sigma).observed()
    """
    return random("dnorm", mean, precision_from(sd=sd, precision=precision))


@distribution
def HalfNormal(
    *, sd: Alternative = None, scale: Alternative = None, precision: Alternative = None
) -> Node:
    """The positive half of a normal with mean 0: a common prior for a standard deviation.

    Args:
        sd, scale, precision: The whole normal's standard deviation, under either name, or 1 /
            sd**2. Give one.

    Example:
        tau = HalfNormal(sd=1)
    """
    return random("dnorm", 0, precision_from(sd=sd, scale=scale, precision=precision)).truncated(0)


@distribution
def LogNormal(mean: Operand, *, sd: Alternative = None, precision: Alternative = None) -> Node:
    """A positive number whose logarithm is normal.

    Args:
        mean: The mean of the logarithm.
        sd, precision: Its standard deviation, or 1 / sd**2. Give one.

    Example:
        income = LogNormal(a + b * x, sd=sigma).observed()
    """
    return random("dlnorm", mean, precision_from(sd=sd, precision=precision))


@distribution
def StudentT(
    location: Operand = 0, *, df: Operand, scale: Alternative = None, precision: Alternative = None
) -> Node:
    """Student's t: like a normal, with heavier tails that allow for outliers.

    Args:
        location: Its centre.
        df: The degrees of freedom. The fewer, the heavier the tails.
        scale, precision: The spread, or 1 / scale**2. Give one.

    Example:
        y = StudentT(a + b * x, df=4, scale=sigma).observed()
    """
    return random("dt", location, precision_from(scale=scale, precision=precision), df)


@distribution
def HalfStudentT(*, df: Operand, scale: Alternative = None, precision: Alternative = None) -> Node:
    """The positive half of a Student's t that is centred on 0.

    Args:
        df: The degrees of freedom.
        scale, precision: The spread, or 1 / scale**2. Give one.

    Example:
        tau = HalfStudentT(df=3, scale=2.5)
    """
    return StudentT(0, df=df, scale=scale, precision=precision).truncated(0)


@distribution
def NoncentralT(
    location: Operand, *, df: Operand, scale: Alternative = None, precision: Alternative = None
) -> Node:
    """A normal over the root of an independent chi-square's mean. It runs on JAGS.

    Args:
        location: The normal's mean.
        df: The degrees of freedom.
        scale, precision: The spread, or 1 / scale**2. Give one.

    Example:
        t = NoncentralT(a * 20**0.5, df=19, scale=1).observed()
    """
    return random("dnt", location, precision_from(scale=scale, precision=precision), df)


@distribution
def Cauchy(location: Operand, *, scale: Alternative = None, precision: Alternative = None) -> Node:
    """Student's t with one degree of freedom, whose tails are so heavy that it has no mean.

    Args:
        location: Its median.
        scale, precision: The spread, or 1 / scale**2. Give one.

    Example:
        delta = Cauchy(0, scale=0.707)
    """
    return StudentT(location, df=1, scale=scale, precision=precision)


@distribution
def HalfCauchy(*, scale: Alternative = None, precision: Alternative = None) -> Node:
    """The positive half of a Cauchy that is centred on 0. Its median is `scale`.

    Args:
        scale, precision: The spread, or 1 / scale**2. Give one.

    Example:
        tau = HalfCauchy(scale=5)
    """
    return HalfStudentT(df=1, scale=scale, precision=precision)


@distribution
def Logistic(location: Operand, *, scale: Alternative = None, rate: Alternative = None) -> Node:
    """The logistic distribution: that of the log odds of a uniform probability.

    Args:
        location: Its centre.
        rate, scale: Each is 1 over the other. Give one.

    Example:
        log_odds = Logistic(0, scale=1)
    """
    return random("dlogis", location, rate_from(rate, scale))


@distribution
def Laplace(location: Operand, *, scale: Alternative = None, rate: Alternative = None) -> Node:
    """The double exponential distribution, which has a sharp peak.

    Args:
        location: Its centre.
        rate, scale: Each is 1 over the other. Give one.

    Example:
        slopes = Laplace(0, scale=sigma).over(effect)
    """
    return random("ddexp", location, rate_from(rate, scale))


@distribution
def Exponential(*, rate: Alternative = None, scale: Alternative = None) -> Node:
    """The time to an event that comes at a steady rate.

    Args:
        rate, scale: The rate, or the mean, which is 1 / rate. Give one, by name.

    Example:
        tau = Exponential(rate=1)
    """
    return random("dexp", rate_from(rate, scale))


@distribution
def Gamma(shape: Operand, *, rate: Alternative = None, scale: Alternative = None) -> Node:
    """The gamma distribution of a positive number, whose mean is shape / rate.

    Args:
        shape: The larger, the less skewed.
        rate, scale: Each is 1 over the other. Give one.

    Example:
        nu = Gamma(2, rate=0.1)
    """
    return random("dgamma", shape, rate_from(rate, scale))


@distribution
def InverseGamma(shape: Operand, *, scale: Operand) -> Node:
    """The reciprocal of `Gamma(shape, rate=scale)`. It can only be a prior.

    Args:
        shape: The gamma's shape.
        scale: The gamma's rate.

    Example:
        variance = InverseGamma(3, scale=2)
    """
    return random("inverse gamma", shape, scale)


@distribution
def GeneralizedGamma(
    shape: Operand, *, power: Operand, rate: Alternative = None, scale: Alternative = None
) -> Node:
    """A positive x for which `(rate * x) ** power` is `Gamma(shape, rate=1)`.

    Args:
        shape: The gamma's shape. With 1, this is a Weibull.
        power: With 1, this is a gamma.
        rate, scale: Each is 1 over the other. Give one.

    Example:
        wait = GeneralizedGamma(2, power=1.5, scale=np.exp(b * x)).observed()
    """
    return random("dgen.gamma", shape, rate_from(rate, scale), power)


@distribution
def Weibull(shape: Operand, *, scale: Alternative = None, rate: Alternative = None) -> Node:
    """A time to an event whose hazard is a power of the time.

    Args:
        shape: Above 1 the hazard rises, and below 1 it falls.
        scale, rate: The chance of lasting past t is `exp(-(t / scale) ** shape)`, or `exp(-rate * t
            ** shape)`. Give one.

    Example:
        wait = Weibull(1.5, scale=np.exp(a + b * x)).observed()
    """
    name, value = one_of(scale=scale, rate=rate)
    if name == "scale":
        value = applied("pow", positive(name, value), -as_node(shape))
    return random("dweib", shape, value)


@distribution
def ChiSquared(df: Operand, *, noncentrality: Alternative = None) -> Node:
    """The sum of the squares of `df` independent normals with sd 1.

    Args:
        df: The degrees of freedom.
        noncentrality: The sum of their squared means, if that is not 0.

    Example:
        statistic = ChiSquared(3, noncentrality=sigma).observed()
    """
    return random("dchisqr", df) if noncentrality is None else random("dnchisqr", df, noncentrality)


@distribution
def FisherF(df1: Operand, df2: Operand) -> Node:
    """The F distribution: the ratio of two independent chi-squares, each over its df.

    Args:
        df1, df2: The degrees of freedom of the numerator and the denominator.

    Example:
        ratio = FisherF(3, 12)
    """
    return random("df", df1, df2)


@distribution
def Pareto(shape: Operand, *, lower: Operand) -> Node:
    """A power law: the chance of exceeding x is `(lower / x) ** shape`.

    Args:
        shape: The smaller, the heavier the tail.
        lower: The least value.

    Example:
        kappa = Pareto(1.5, lower=1)
    """
    return random("dpar", shape, lower)


@distribution
def Uniform(lower: Operand, upper: Operand) -> Node:
    """Every value between two limits is equally likely.

    Args:
        lower, upper: The limits.

    Example:
        r = Uniform(-1, 1)
    """
    return random("dunif", lower, upper)


@distribution
def Beta(
    a: Alternative = None,
    b: Alternative = None,
    *,
    mean: Alternative = None,
    concentration: Alternative = None,
) -> Node:
    """The beta distribution of a probability or a proportion.

    Args:
        a, b: The two shapes.
        mean, concentration: Or else a / (a + b), and a + b.

    Example:
        p = Beta(2, 2)
        each = Beta(mean=p, concentration=10).over(group)
    """
    return random("dbeta", *_beta_shapes(a, b, mean, concentration))


def _beta_shapes(
    a: Alternative, b: Alternative, mean: Alternative, concentration: Alternative
) -> tuple[Operand, ...]:
    if a is not None and b is not None and mean is None and concentration is None:
        return a, b
    if a is None and b is None and mean is not None and concentration is not None:
        share = as_node(mean)
        return share * concentration, (1 - share) * concentration
    raise misuse("Give either a= and b=, or mean= and concentration=.")


@distribution
def VonMises(mean: Operand, *, concentration: Operand) -> Node:
    """The von Mises distribution of an angle, in radians. It runs on Stan.

    Data may be in any turn of the circle. Draws and unknowns are within pi of the mean.

    Args:
        mean: The mean direction.
        concentration: About 1 / sd**2. With 0, every direction is equally likely.

    Example:
        heading = VonMises(a + b * x, concentration=sigma).observed()
    """
    return random("dvonmises", mean, concentration)


@distribution
def Wiener(*, boundary: Operand, nondecision: Operand, bias: Operand = 0.5, drift: Operand) -> Node:
    """The drift diffusion model of a two-way choice and its response time. It runs on Stan.

    The value is the time, made negative for the lower boundary. The noise has sd 1.

    Args:
        boundary: The distance between the two boundaries.
        nondecision: The part of the time that is not spent deciding.
        bias: Where the evidence starts, from 0 at the lower boundary to 1 at the upper.
        drift: Its mean speed towards the upper boundary.

    Example:
        t0 = Uniform(0, 1)
        signed_time = Wiener(boundary=sigma, nondecision=t0, drift=a + b * x).observed()
    """
    return random("dwiener", boundary, nondecision, bias, drift)


@distribution
def Bernoulli(
    p: Alternative = None, *, logit: Alternative = None, probit: Alternative = None
) -> Node:
    """One trial, which gives 1 for a success and 0 for a failure.

    Args:
        p, logit, probit: The chance of a success, its log odds or its normal quantile. Give one.

    Example:
        correct = Bernoulli(logit=a + b * x).observed()
    """
    return random("dbern", unlinked(p=p, logit=logit, probit=probit))


@distribution
def Binomial(
    n: Operand, p: Alternative = None, *, logit: Alternative = None, probit: Alternative = None
) -> Node:
    """The number of successes in independent trials.

    Args:
        n: The number of trials.
        p, logit, probit: The chance of a success, its log odds or its normal quantile. Give one.

    Example:
        tries = Data(row)
        hits = Binomial(tries, logit=a + b * x).observed()
    """
    return random("dbin", unlinked(p=p, logit=logit, probit=probit), n)


@distribution
def BetaBinomial(
    n: Operand,
    *,
    a: Alternative = None,
    b: Alternative = None,
    mean: Alternative = None,
    concentration: Alternative = None,
) -> Node:
    """A binomial whose chance is drawn from a beta each time, so that it varies more.

    Args:
        n: The number of trials.
        a, b: The two shapes.
        mean, concentration: Or else a / (a + b), and a + b.

    Example:
        hits = BetaBinomial(20, mean=inv_logit(a + b * x), concentration=sigma).observed()
    """
    return random("dbetabin", *_beta_shapes(a, b, mean, concentration), n)


@distribution
def Poisson(mean: Alternative = None, *, rate: Alternative = None, log: Alternative = None) -> Node:
    """A count of independent events, whose variance equals its mean.

    Args:
        mean, rate, log: The mean, under either name, or its logarithm. Give one.

    Example:
        y = Poisson(log=a + b * x).observed()
    """
    return random("dpois", unlinked(mean=mean, rate=rate, log=log))


@distribution
def NegativeBinomial(
    *, size: Operand, p: Alternative = None, mean: Alternative = None, log: Alternative = None
) -> Node:
    """A count that varies more than a Poisson: its variance is `mean + mean**2 / size`.

    It is also the number of failures before `size` successes.

    Args:
        size: The larger, the nearer to a Poisson.
        p, mean, log: The chance of a success, the mean, or the mean's logarithm. Give one.

    Example:
        y = NegativeBinomial(log=a + b * x, size=sigma).observed()
    """
    value = unlinked(p=p, mean=mean, log=log)
    return random("dnegbin", as_node(size) / (as_node(size) + value) if p is None else value, size)


@distribution
def Geometric(p: Alternative = None, *, logit: Alternative = None) -> Node:
    """The number of failures before the first success: 0, 1, 2, ...

    Args:
        p, logit: The chance of a success, or its log odds. Give one.

    Example:
        misses = Geometric(logit=a + b * x).observed()
    """
    return random("dnegbin", unlinked(p=p, logit=logit), 1)


@distribution
def Hypergeometric(*, good: Operand, bad: Operand, drawn: Operand, odds: Operand = 1) -> Node:
    """How many good items are among those drawn without replacement.

    Args:
        good, bad: The number of each kind.
        drawn: The number drawn.
        odds: The odds ratio in favour of a good one, as in Fisher's noncentral form.

    Example:
        found = Hypergeometric(good=7, bad=12, drawn=5, odds=np.exp(a)).observed()
    """
    return random("dhyper", good, bad, drawn, odds)


@distribution
def Categorical(
    p: Alternative = None, *, logit: Alternative = None, dim: Dim | None = None
) -> Node:
    """One of several categories: a level of the weights' dimension, counted from 1.

    Args:
        p, logit: The categories' weights, which need not sum to 1, or their logarithms. Give one.
        dim: The dimension that the weights run along, where that is unclear.

    Example:
        weights = Dirichlet(1).over(effect)
        choice = Categorical(weights).over(row).observed()
    """
    return random("dcat", _weights(p, logit), dim=dim)


@distribution
def OrderedLogistic(location: Operand, cutpoints: Operand, *, dim: Dim | None = None) -> Node:
    """A category from 1 up, with `P(y <= k) = inv_logit(cutpoints[k] - location)`.

    Args:
        location: The latent mean. The higher, the higher the categories.
        cutpoints: A rising vector, with one element fewer than there are categories.
        dim: The dimension that the cut points run along, where that is unclear.

    Example:
        cuts = Normal(0, sd=1.5).over(Dim(4)).ordered()
        rating = OrderedLogistic(b * x, cuts).observed()
    """
    return random("dordered.logit", location, cutpoints, dim=dim)


@distribution
def OrderedProbit(location: Operand, cutpoints: Operand, *, dim: Dim | None = None) -> Node:
    """A category from 1 up, with `P(y <= k) = inv_probit(cutpoints[k] - location)`.

    Args:
        location: The latent mean. The higher, the higher the categories.
        cutpoints: A rising vector, with one element fewer than there are categories.
        dim: The dimension that the cut points run along, where that is unclear.

    Example:
        cuts = Normal(0, sd=1).over(Dim(4)).ordered()
        rating = OrderedProbit(b * x, cuts).observed()
    """
    return random("dordered.probit", location, cutpoints, dim=dim)


@distribution
def NormalMixture(mean: Operand, *, sd: Operand, weights: Operand, dim: Dim | None = None) -> Node:
    """A mixture of normals, with no variable for the component. Each argument is a vector.

    Args:
        mean, sd: Those of the components.
        weights: Their shares, which need not sum to 1.
        dim: The dimension that the components run along, where that is unclear.

    Example:
        y = NormalMixture([a, b], sd=[1, sigma], weights=[share, 1 - share]).over(row).observed()
    """
    return random("dnormmix", mean, applied("pow", positive("sd", sd), -2), weights, dim=dim)


@distribution
def Dirichlet(concentration: Operand, *, dim: Dim | None = None) -> Node:
    """A vector of proportions that sum to 1.

    Args:
        concentration: A vector, or one number for all. With 1, every split is equally likely.
        dim: The dimension that the proportions run along, where that is unclear.

    Example:
        weights = Dirichlet(1).over(effect)
    """
    return random("ddirch", concentration, dim=dim)


@distribution
def Multinomial(
    n: Operand, p: Alternative = None, *, logit: Alternative = None, dim: Dim | None = None
) -> Node:
    """How many of `n` independent trials fall in each category.

    Args:
        n: The number of trials.
        p, logit: The categories' weights, which need not sum to 1, or their logarithms. Give one.
        dim: The dimension that the categories run along, where that is unclear.

    Example:
        weights = Dirichlet(1).over(effect)
        counts = Multinomial(30, weights).observed()
    """
    return random("dmulti", _weights(p, logit), n, dim=dim)


@distribution
def MvNormal(
    mean: Operand,
    *,
    cov: Alternative = None,
    precision: Alternative = None,
    sd: Alternative = None,
    corr: Alternative = None,
    dim: Dim | None = None,
) -> Node:
    """The multivariate normal distribution of a vector.

    Args:
        mean: A vector, a list of nodes, or one number for all.
        cov, precision: The covariance matrix, or its inverse.
        sd, corr: Or else the standard deviations and the correlation matrix.
        dim: The dimension that the elements run along, where that is unclear.

    Example:
        tau = HalfNormal(sd=1).over(effect)
        rho = LKJCorr(effect, eta=2)
        v = MvNormal([a, b], sd=tau, corr=rho).over(group, effect)
    """
    name, matrix = one_of(cov=cov, precision=precision, corr=corr)
    if (sd is None) != (corr is None):
        raise misuse("sd= and corr= go together.", "For independent elements, use Normal.")
    scales = () if sd is None else (positive("sd", sd),)
    return random(
        "dmnorm" if name == "precision" else "dmnorm.vcov", mean, matrix, *scales, dim=dim
    )


@distribution
def MvStudentT(
    location: Operand, *, df: Operand, precision: Operand, dim: Dim | None = None
) -> Node:
    """The multivariate t: like `MvNormal`, with heavier tails.

    Args:
        location: A vector, a list of nodes, or one number for all.
        df: The degrees of freedom, 2 or more.
        precision: The inverse of the scale matrix.
        dim: The dimension that the elements run along, where that is unclear.

    Example:
        v = MvStudentT([a, b], df=4, precision=[[2, 1], [1, 2]]).over(group, effect)
    """
    return random("dmt", location, precision, df, dim=dim)


@distribution
def Wishart(*, df: Operand, inverse_scale: Operand, dim: Dim | None = None) -> Node:
    """A precision matrix, whose mean is `df` times the inverse of `inverse_scale`.

    Args:
        df: The degrees of freedom: at least the number of rows.
        inverse_scale: A positive definite matrix.
        dim: The dimension that the rows and columns run along, where that is unclear.

    Example:
        omega = Wishart(df=3, inverse_scale=np.eye(2), dim=effect)
    """
    return random("dwish", inverse_scale, df, dim=dim)


@distribution
def ScaledWishart(*, df: Operand, scale: Operand, dim: Dim | None = None) -> Node:
    """A precision matrix whose standard deviations are `HalfStudentT(df=df, scale=scale)`.

    Args:
        df: With 2, each correlation is uniform.
        scale: A vector, or one number for all.
        dim: The dimension that the rows and columns run along, where that is unclear.

    Example:
        omega = ScaledWishart(df=2, scale=1, dim=effect)
    """
    return random("dscaled.wishart", scale, df, dim=dim)


@distribution
def LKJCorr(dim: Dim, eta: Operand = 1) -> Node:
    """A correlation matrix, with density proportional to `det ** (eta - 1)`. Only a prior.

    Args:
        dim: The dimension of its rows and columns.
        eta: With 1, all matrices are equally likely. Larger values favour weak correlations.

    Example:
        rho = LKJCorr(effect, eta=2)
    """
    return random("lkj", positive("eta", eta), dim=dim)
