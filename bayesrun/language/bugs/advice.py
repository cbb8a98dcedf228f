"""What to write in place of spellings that bayesrun does not read, mostly R's and Stan's."""

USE_LOOPS = "Put repeated parts in a for loop, sum() or inprod(), and long lists in the data."
ONLY_THE_MODEL = (
    "Keep only model { ... }, and any var or data block before it, without quotes or R code."
    " Data and starting values are given separately."
)
NO_IF = "BUGS has no if, else or while. Choose between values with x <- ifelse(test, a, b)."
NO_FUNCTION_BEFORE_TILDE = (
    "Transform data in a data block, as in data { z <- log(y) }, or give z the distribution and"
    " write y <- exp(z)."
)

_SPATIAL = (
    "Of GeoBUGS's distributions, only car.normal and car.proper are read. For another, build the"
    " covariance matrix and use dmnorm.vcov."
)
_ZEROS_TRICK = (
    "Write out its log density, as in zeros[i] ~ dloglik(loglik[i]), with zeros given as data."
)

DISTRIBUTIONS = {
    "flat": "Write dflat().",
    **dict.fromkeys(("car.l1", "mv.car"), _SPATIAL),
    **dict.fromkeys(("spatial.exp", "spatial.disc", "spatial.pred", "spatial.unipred"), _SPATIAL),
    **dict.fromkeys(
        (
            *("dgev", "dgpar", "dgumbel", "dgpz", "dbs", "dburrX", "dburrXII"),
            *("dexp.power", "dexp.weib", "dext.exp", "dext.weib", "dflex.weib", "dgen.exp"),
            *("dgp.weib", "dinv.gauss", "dinv.weib", "dlin.fr", "dlog.logis", "dlog.weib"),
            *("dlogistic.exp", "dweib.modified", "dweib3", "dtriang"),
        ),
        _ZEROS_TRICK,
    ),
    **dict.fromkeys(("dcauchy", "cauchy"), "Write dt(location, pow(scale, -2), 1)."),
    "dhalfcauchy": "Write dt(0, pow(scale, -2), 1) T(0, ).",
    **dict.fromkeys(("dhalfnorm", "dhnorm"), "Write dnorm(0, pow(sd, -2)) T(0, )."),
    "dgeom": "Write dnegbin(p, 1), which counts the failures before the first success.",
    **dict.fromkeys(("digamma", "inv_gamma"), "Write dinvgamma(shape, scale)."),
    "diwish": "Write dinvwish(S, df).",
    **dict.fromkeys(
        ("dlkj", "lkj_corr", "dlkj_corr_cholesky"),
        "Use dwish or dscaled.wishart for the precision matrix, or LKJCorr in a Python model.",
    ),
    "double_exponential": "Write ddexp(location, 1 / scale).",
    **dict.fromkeys(("normal", "dnormal"), "Write dnorm(mean, precision); precision is 1 / sd^2."),
    **dict.fromkeys(("dmvnorm", "multi_normal"), "Write dmnorm.vcov(mean, covariance)."),
    **dict.fromkeys(("binomial", "dbinomial"), "Write dbin(p, n), with the probability first."),
    "student_t": "Write dt(location, pow(scale, -2), df).",
    "lognormal": "Write dlnorm(meanlog, precision).",
}

FUNCTIONS = {
    "cut": "JAGS cannot cut feedback. Remove cut(), or fit the two parts one after the other.",
    "ceil": "Write ceiling(x).",
    "%/%": "Write trunc(a / b), for a and b that are not negative.",
    "%in%": "Write max(x == values).",
    "%_%": "Remove %_%: T(,) follows the distribution directly.",
    "expm1": "Write exp(x) - 1.",
    "log10": "Write log(x) / log(10).",
    "log2": "Write log(x) / log(2).",
    "ln": "Write log(x).",
    "median": "Write sorted <- sort(x), then use the middle element.",
    "cumsum": "In a loop over i, write total[i] <- sum(x[1:i]).",
    "diag": "In loops over i and j, write D[i, j] <- equals(i, j) * d[i], or give it as data.",
    "chol": "JAGS has no Cholesky factor. dmnorm.vcov takes the covariance matrix itself.",
    "solve": "Write inverse(A).",
    "det": "Write exp(logdet(A)).",
    "nrow": "Write dim(x)[1].",
    "ncol": "Write dim(x)[2].",
    "seq": "Write first:last.",
    "sign": "Write (x > 0) - (x < 0).",
    "gamma": "Write exp(loggam(x)).",
    "choose": "Write exp(logfact(n) - logfact(k) - logfact(n - k)).",
    **dict.fromkeys(("inv_logit", "inv.logit", "invlogit", "logistic"), "Write ilogit(x)."),
    "Phi": "Write phi(x).",
    "inprod2": "Write inprod(a, b).",
    "cumulative": "Use the distribution's own function, such as pnorm(x, mean, precision).",
    "density": "Use the distribution's own function, such as dnorm(x, mean, precision).",
    "deviance": "Write -2 * logdensity.norm(x, mean, precision), or the like.",
    "if": NO_IF,
}

CONSTANTS = {
    "pi": "JAGS has no such constant: write 3.141592653589793, or give it in the data.",
    "Inf": "JAGS has no such constant: leave an infinite bound blank, as in T(0, ).",
    "NA": "JAGS has no such constant: leave the element undefined, or missing in the data.",
    **dict.fromkeys(("TRUE", "FALSE"), "JAGS has no such constant: write 1 or 0."),
}

# A pattern for a faulty line's tokens, spaced out and ending with the offending one, and its cure.
SYNTAX = (
    (r"(^| )(if|else|while) ", NO_IF),
    (r"%_%", FUNCTIONS["%_%"]),
    (r"/ /$", "Comments start with #."),
    (r"(^| )for (?!.*\{ )", "A loop is written for (i in 1:N) { ... }."),
    (r"\) [TI] (?!\(.*,.*\) )", "Truncation is written with a comma: dnorm(0, 1) T(0, )."),
    (r"~ \S+( [^(]\S*)?$", "After ~ comes a distribution with its parameters, as in dnorm(0, 1)."),
    (r"\([^)]* =$", "To compare, write ==."),
    (r"\([^)]* <-$", "To compare with a negative number, leave a space: a < -1."),
    (r" [<>=!]=? .* [<>=!]=?$", "Comparisons cannot be chained: write a < b && b < c."),
    (r"^[^~=<]* <$", "The arrow <- has no space in it."),
    (r"~ .*\) [-+*/^]$", "A distribution is not a number. Give it a node, and compute with that."),
    (r", \)$|, ,$", "Remove the spare comma, or add the missing argument."),
    (r" ,$", "Statements are separated by new lines or semicolons, not by commas."),
    (r" [0-9.]+ ([^\W\d]|\()", "Multiplication needs a *."),
    (r"^[^~=<]* (~|<-)$", "The line before this one may be unfinished."),
    (r"^[^~=<]* \S+$", "A statement is name ~ distribution(...) or name <- expression."),
)

_CHARACTERS = {
    "\"'`\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"
    "\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}": (
        f"A model has no quotes, plain or curly. {ONLY_THE_MODEL}"
    ),
    "%": "Comments start with #. The matrix product is %*%.",
    "$": "Use the column's own name: y, not data$y.",
    ".": "A name starts with a letter.",
    "\N{REPLACEMENT CHARACTER}": "The file has a byte that is not UTF-8 here. Retype the line.",
}


def for_character(character: str) -> str:
    cures = (cure for characters, cure in _CHARACTERS.items() if character in characters)
    return next(cures, "Remove it, or put it in a comment, after #.")
