"""A few models packed with idioms. Each line stands alone, so that lines can be shuffled."""

import numpy as np


def regressions(n):
    rng = np.random.default_rng(n)
    text = """
    for (i in 1:N) { y[i] ~ dnorm(mu[i], tau) }
    for (i in 1:N) { mu[i] <- a[g[i]] + inprod(X[i, ], b[]) - c * x[i] / 2 }
    for (i in 1:N) { hit[i] ~ dbern(p[i])  logit(p[i]) <- c + b[1] * (x[i] - mean(x)) }
    for (i in 1:N) { k[i] ~ dbin(q[i], trials[i]) }
    for (i in 1:N) { logit(q[i]) <- b[2] + sigma * a[g[i]] + c * x[i] * trials[i] / 7 }
    for (i in 1:N) { count[i] ~ dpois(trials[i] * rate[i])  log(rate[i]) <- X[i, ] %*% b }
    for (i in 1:N) { count2[i] ~ dpois(exposure[i] * sigma) }
    for (i in 1:N) { count3[i] ~ dnegbin(sigma / (sigma + m[i]), sigma)  log(m[i]) <- c * x[i] }
    for (i in 1:N) { y2[i] ~ dt(inprod(X[i, ], slope[g[i], ]), 1 / (c * c), 4) }
    for (i in 1:N) { y3[i] ~ dnorm(b[1 + step(x[i] - c)] + mean(a), 1) T(-4, 5) }
    for (i in 1:N) { pick[i] ~ dcat(share)  grade[i] ~ dordered.logit(c * x[i], sort(b)) }
    for (i in 1:N) { for (t in 1:3) { panel[i, t] ~ dnorm(slope[g[i], 1] + drift[t] * x[i], 1) } }
    for (j in 1:J) { a[j] ~ dnorm(0, tau)  slope[j, 1:2] ~ dmnorm(b, inverse(Sigma)) }
    for (j in 1:2) { b[j] ~ dnorm(0, 1 / 4) }
    for (t in 2:3) { drift[t] ~ dlogis(drift[t - 1], 2) }
    for (i in 1:N) { for (t in 1:3) { chance[i, t] <- odds[i, t] / sum(odds[i, ]) } }
    for (i in 1:N) { for (t in 1:3) { log(odds[i, t]) <- drift[t] * x[i] } }
    for (i in 1:N) { choice[i] ~ dcat(chance[i, ])  votes[i, ] ~ dmulti(odds[i, ], 5) }
    for (i in 1:N) { caught[i] ~ dbin(share[1], herd) }
    for (i in 1:N) { y4[i] ~ dnorm(c, trials[1 + step(x[i] - c)] + 9 * (x[i] > b[1])) }
    for (i in 1:N) { y5[i] ~ dnorm(x[1 + step(c - x[i])], 1) }
    for (i in 1:N) { hit2[i] ~ dbern(ifelse(x[i] > c, 0.9, 0.2)) }
    for (i in 1:N) { y6[i] ~ dnorm(phi(sigma * (log(exposure[i]) - c)) + dosed[i], 1) }
    for (i in 1:N) { dosed[i] <- exp(-pow(1 / exposure[i], sigma)) + c / (1 + sigma / exposure[i]) }
    for (i in 1:N) { y7[i] ~ dnorm(pnorm(log(exposure[i]), c, sigma), 1) }
    herd <- round(4 + 5 * sigma)
    drift[1] <- 0
    tau <- pow(sigma, -2)
    sigma ~ dunif(0, 3)
    c ~ dnorm(0, 1)
    share ~ ddirch(c(1, 2, 3))
    Sigma ~ dwish(R, 4)
    """
    count = rng.poisson(2, n)
    panel = rng.normal(size=(n, 3))
    return text, {
        "N": n,
        "J": n // 3,
        "g": np.arange(n) % (n // 3) + 1,
        "X": rng.normal(size=(n, 2)),
        "R": [[2, 0.5], [0.5, 1]],
        "trials": rng.integers(4, 9, n),
        "exposure": count * 1.5 * (np.arange(n) > 0),
        "count2": count * (np.arange(n) > 0),
        "panel": panel,
        "votes": rng.multinomial(5, [0.2, 0.3, 0.5], n),
        **{
            name: rng.normal(size=n).clip(-3, 3)
            for name in ("x", "y", "y2", "y3", "y4", "y5", "y6", "y7")
        },
        **{
            name: rng.integers(0, 2, n)
            for name in ("hit", "k", "count", "count3", "caught", "hit2")
        },
        **{name: rng.integers(1, 4, n) for name in ("pick", "grade", "choice")},
    }


def arrays(n):
    rng = np.random.default_rng(n)
    text = """
    for (i in 1:2) { for (j in 1:3) { for (k in 1:2) { cube[i, j, k] ~ dnorm(i / j, k) } } }
    side[1:2, 1:2] <- cube[, 2, ] %*% t(cube[, 1:2, 1])
    copy[1:2, 1:2, 1] <- side
    copy[1:2, 1, 2] <- cube[, 3, 2]
    copy[1:2, 2, 2] <- ifelse(cube[1, 1, ] > 0, phi(cube[2, 1, ]), -1)
    other[1:2, 1, 1:2] <- side * side / 3
    more[1:2, 1:3, 1] <- cube[, , 2]
    z[1] ~ dnorm(sum(cube) + copy[2, 1, 1] + sum(copy[, , 2]) + other[1, 1, 2] + more[2, 3, 1], 1)
    z[2] ~ dnorm(max(real, cube[1, , 1], 0) + sd(c(real, lower.end, side[1, ])), n.obs / 5)
    z[3] ~ dnorm(inprod(rep(real, 2), cube[2, 1:2, 2] %*% side) + pnorm(real, 1, 2), 1)
    z[4] ~ dnorm(logdensity.gamma(2, 3, exp(real)) + sum(state[c(1, 3)]) + back[1], 1)
    z[5] ~ dnorm((real > 0) / 2 + equals(n.obs, 3) + round(-2.5) * real + odd[n.obs], 1)
    real ~ dnorm(0, 1)
    lower.end ~ dexp(1)
    lower_end ~ dweib(2, lower.end)
    for (real in 1:n.obs) { target[real] ~ dnorm(state[real] + sum(state[1:real]), lower_end) }
    state[1] ~ dnorm(0, 1)
    for (t in 2:n.obs) { state[t] <- half[t] + noise[t - 1]  half[t] <- state[t - 1] / 2 }
    for (t in 2:n.obs) { noise[t - 1] ~ dnorm(half[t] / 9, 1) }
    back[n.obs] <- real
    for (t in 1:(n.obs - 1)) { back[t] <- back[t + 1] * 0.9 + state[t] }
    odd[1] <- real
    for (t in 2:n.obs) { odd[t] <- odd[t - 1] * 0.5 + lower.end }
    for (i in 1:2) { for (j in 1:2) { gappy[i, j] ~ dlnorm(real, 1) } }
    z[6] ~ dnorm(sum(gappy), 1)
    for (i in 1:2) { for (j in 1:2) { move[i, j, 1:3] ~ ddirch(c(i, j, 2)) } }
    for (i in 1:2) { for (j in 1:2) { seen[i, j, ] ~ dmulti(move[i, j, ] * 2, 3) } }
    for (i in 1:2) { prec[1:2, 1:2, i] ~ dwish(R, 3) }
    for (i in 1:2) { pair[i, ] ~ dmnorm(cube[i, 1, ], prec[, , i]) }
    z[7] ~ dnorm(inprod(weight, weight * real) + weight[2] * log(weight[2] * lower.end), 1)
    """
    return text, {
        "n.obs": n,
        "z": rng.normal(size=7),
        "target": rng.normal(size=n),
        "gappy": [[1.5, np.nan], [np.nan, 0.5]],
        "seen": [[[1, 2, 0], [0, 0, 3]], [[1, 1, 1], [2, 0, 1]]],
        "pair": rng.normal(size=(2, 2)),
        "R": np.eye(2),
        "weight": [1, 0],
    }


def limits(n):
    rng = np.random.default_rng(n)
    text = """
    scale ~ dgamma(2, 1)
    inner ~ dunif(0, scale)
    for (j in 1:2) { top[j] ~ dexp(1)  under[j] ~ dunif(-1, top[j]) }
    for (j in 1:2) { floor[j] ~ dnorm(inner, 1) T(least[j], ) }
    chained ~ dnorm(0, 1) T(under[1], )
    step[1] <- 0.5
    step[2] ~ dnorm(0, 1) T(step[1], )
    edge ~ dgamma(2, step[2])
    for (i in 1:N) { u[i] ~ dunif(-edge, 2 * edge) }
    for (i in 1:N) { late[i] ~ dinterval(t[i], stop[i])  t[i] ~ dweib(scale, exp(under[2])) }
    for (i in 1:N) { band[i] ~ dinterval(v[i], cut)  v[i] ~ dnorm(chained + floor[1], 1) }
    for (i in 1:N) { many[i] ~ dinterval(w[i], 2)  w[i] ~ dpois(scale) T(1, ) }
    for (i in 1:N) { some[i] ~ dpois(top[1]) T(1, 4)  above[i] ~ dinterval(h[i], 0) }
    for (i in 1:N) { h[i] ~ dnorm(floor[2], 1)  child[i] ~ dnorm(h[i], 1) }
    for (k in 1:3) { cut[k] ~ dnorm(0, 1) }
    for (k in 1:2) { rises[k] ~ dinterval(cut[k + 1], cut[k]) }
    for (j in 1:2) { p[j, 1:3] ~ ddirch(alpha[j, ])  tally[j, ] ~ dmulti(p[j, ], 4) }
    for (j in 1:2) { q[j, 1:(j + 1)] ~ ddirch(alpha[2, 1:(j + 1)])  one[j] ~ dcat(q[j, 1:(j + 1)]) }
    both[1:2] ~ dmnorm(under, R)
    sign ~ dinterval(both[1] - both[2], 0)
    """
    late = np.arange(n) % 2
    return text, {
        "N": n,
        "least": [-np.inf, 0.5],
        "u": rng.uniform(-1, 2, n),
        "late": late,
        "stop": np.full(n, 1.5),
        "t": np.where(late, np.nan, rng.uniform(0.1, 1.4, n)),
        "band": np.arange(n) % 4,
        "many": late,
        "some": rng.integers(1, 5, n),
        "above": late,
        "child": rng.normal(size=n),
        "rises": [1, 1],
        "alpha": [[1, 0, 2], [2, 1, 3]],
        "tally": [[1, 0, 3], [1, 1, 2]],
        "one": [2, 3],
        "R": [[2, 0.5], [0.5, 1]],
        "sign": 1,
    }


ODD_MEANS = [
    "M[g[i], h[i]]",
    "sum((1:g[i]) * a)",
    "sum(b[1:g[i]] * x[1:g[i]] + b[2:2])",
    "sum(M[1:1, ] * b)",
    "b %*% b + b[1:1]",
    "dsum(a, b[g[i]]) + sum(b[c(g[i], h[i])])",
    "-a^2 - -b[1] + (-2)^2 * a - (a - s) / -(s + 1) - 2^-s",
    "a * (g[i] / h[i]) + i / 3 + (i > 2) / 2 * a + (a > 0) / (1 + (a > 1))",
    "max(b, a, x[i]) + min(M) + prod(b[1:g[i]], s) + sd(b) + mean(M[, g[i]])",
    "inprod(M[g[i], ], M[, h[i]]) + inprod(M, M) + sum(b %*% M)",
    "b[4 - g[i]] + b[round(g[i] / 2 + 0.1)] + b[length(b)]",
]
ODD_LAWS = [
    "dnorm(0, pow(a * a, 1.5))",
    "dnorm(0, a * a * a * a / (a * a))",
    "dweib(s, pow(exp(a), -s))",
    "dpois(exp(a * x[i]) / (s + x[i]))",
    "dpois(x[i] / exp(a * x[i]))",
    "dcat(c(s, 1, 2))",
]


def oddities():
    """Spellings that few models have, each with an outcome of its own."""
    laws = [*(f"dnorm({mean}, 1)" for mean in ODD_MEANS), *ODD_LAWS]
    rows = "\n".join(f"y{n}[i] ~ {law}" for n, law in enumerate(laws))
    text = f"""
    a ~ dnorm(0, 1)
    s ~ dgamma(3, 2)
    for (j in 1:3) {{ b[j] ~ dnorm(0, 1)  for (k in 1:3) {{ M[j, k] ~ dnorm(0, 1) }} }}
    for (i in 1:4) {{ {rows} }}
    """
    data = {"g": [1, 3, 2, 3], "h": [2, 1, 3, 3], "x": [0.5, 1.5, 0.2, 0.9]}
    return text, data | {f"y{n}": [1, 3, 2, 1] for n in range(len(laws))}
