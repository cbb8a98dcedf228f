"""Small models: the text, the data, each discrete unknown's values, and the parameters' values."""

from numpy import nan

BIT, THREE = (0, 1), (1, 2, 3)
Y = [-1.2, 0.4, 2.1, 1.7, -0.3]

MODELS = {
    "switch": (
        "s ~ dbern(0.5)\n theta <- ifelse(s, 0.75, 0.25)\n k ~ dbin(theta, 24)",
        {"k": 7},
        {"s": BIT},
        {},
    ),
    "two counts under a beta": (
        "a ~ dpois(5)\n b ~ dpois(15)\n theta ~ dbeta(a + 1, b + 1)\n k ~ dbin(theta, 24)",
        {"k": 7},
        {"a": range(60), "b": range(80)},
        {"theta": 0.3},
    ),
    "crossed quiz": (
        """alpha ~ dunif(0, 1)
        beta ~ dunif(0, alpha)
        for (i in 1:3) { x[i] ~ dbern(0.5) }
        for (j in 1:4) { z[j] ~ dbern(0.5) }
        for (i in 1:3) { for (j in 1:4) {
          theta[i, j] <- ifelse(x[i] == z[j], alpha, beta)
          k[i, j] ~ dbern(theta[i, j])
        } }""",
        {"k": [[1, 0, 0, 1], [1, 0, nan, 1], [0, 1, 1, 0]]},
        {"x": BIT, "z": BIT},
        {"alpha": 0.8, "beta": 0.2},
    ),
    "normal mixture": (
        """w ~ dbeta(2, 2)
        mu[1] ~ dnorm(-1, 1)
        gap ~ dexp(0.5)
        mu[2] <- mu[1] + gap
        sigma ~ dexp(1)
        for (i in 1:N) { z[i] ~ dbern(w)
          y[i] ~ dnorm(mu[z[i] + 1], pow(sigma, -2)) }""",
        {"N": 5, "y": Y},
        {"z": BIT},
        {"w": 0.3, "mu": [-1, nan], "gap": 2.5, "sigma": 0.9},
    ),
    "mixture of three regressions, with some classes known": (
        """w[1:3] ~ ddirch(c(2, 2, 2))
        for (k in 1:3) { a[k] ~ dnorm(k, 1)
          b[k] ~ dnorm(0, 1)
          tau[k] ~ dgamma(4, 4) }
        for (i in 1:5) { z[i] ~ dcat(w[])
          m[i] <- a[z[i]] + b[z[i]] * x[i]
          y[i] ~ dnorm(m[i], tau[z[i]]) }""",
        {"y": Y, "x": [0.5, -1, 2, 0.1, 1], "z": [nan, 2, nan, nan, 3]},
        {"z": THREE},
        {"w": [0.2, 0.3, 0.5], "a": [-1, 0, 2], "b": [0.3, -0.4, 1], "tau": [1, 2, 0.5]},
    ),
    "mixture of t": (
        """for (k in 1:2) { mu[k] ~ dnorm(k, 1) }
        for (i in 1:5) { z[i] ~ dcat(c(1, 3))
          y[i] ~ dt(mu[z[i]], 1, 4) T(-2, ) }""",
        {"y": Y},
        {"z": (1, 2)},
        {"mu": [-1, 2]},
    ),
    "a subject's class under many rows": (
        """p ~ dbeta(2, 2)
        for (k in 1:2) { rate[k] ~ dgamma(2 * k, 1) }
        for (s in 1:3) { z[s] ~ dbern(p) }
        for (i in 1:7) { y[i] ~ dpois(rate[z[who[i]] + 1] * time[i]) }""",
        {"y": [0, 3, 1, 7, 2, 5, 0], "who": [1, 2, 1, 3, 2, 3, 1], "time": [1, 2, 1, 3, 1, 2, 0]},
        {"z": BIT},
        {"p": 0.4, "rate": [0.8, 2.5]},
    ),
    "a subject's class under a parameter": (
        """m ~ dbeta(6, 2)
        for (s in 1:3) { z[s] ~ dbern(0.5)
          centre[s] <- ifelse(z[s] == 1, m, 0.5)
          rate[s] ~ dnorm(centre[s], 30) T(0, 1)
          k[s] ~ dbin(rate[s], 20) }""",
        {"k": [9, 18, 14], "z": [nan, nan, 1]},
        {"z": BIT},
        {"m": 0.8, "rate": [0.5, 0.85, 0.7]},
    ),
    "a class under a vector of parameters": (
        """for (s in 1:2) { z[s] ~ dcat(c(1, 1))
          u[s, 1:2] ~ dmnorm(m[z[s], ], P)
          for (j in 1:2) { y[s, j] ~ dnorm(u[s, j], 1) } }""",
        {"m": [[0, 0], [1, 2]], "P": [[2, 0.5], [0.5, 1]], "y": [[0.2, 0.1], [1, 3]]},
        {"z": (1, 2)},
        {"u": [[0.3, 0.5], [0.9, 1.2]]},
    ),
    "an unknown index of unknowns": (
        """p ~ dbeta(2, 2)
        for (k in 1:3) { z[k] ~ dbern(p) }
        for (i in 1:4) { g[i] ~ dcat(c(1, 2, 3))
          y[i] ~ dnorm(2 * z[g[i]] + z[1], 1) }""",
        {"y": Y[:4]},
        {"z": BIT, "g": THREE},
        {"p": 0.4},
    ),
    "change point": (
        """for (k in 1:2) { rate[k] ~ dgamma(2, 1) }
        change ~ dcat(rep(1, T))
        for (t in 1:T) { y[t] ~ dpois(rate[1 + step(t - change)]) }""",
        {"T": 9, "y": [4, 5, 3, 4, 1, 0, 1, 2, 0]},
        {"change": range(1, 10)},
        {"rate": [3.5, 1]},
    ),
    "hidden Markov chain": (
        """for (k in 1:3) { A[k, 1:3] ~ ddirch(c(2, 2, 2))
          mu[k] ~ dnorm(k - 2, 4) }
        z[1] ~ dcat(c(1, 1, 1))
        for (t in 2:T) { z[t] ~ dcat(A[z[t - 1], ]) }
        for (t in 1:T) { y[t] ~ dnorm(mu[z[t]], 1) }""",
        {"T": 6, "y": [*Y[:3], nan, *Y[3:]]},
        {"z": THREE},
        {"A": [[0.7, 0.2, 0.1], [0.3, 0.3, 0.4], [0.1, 0.1, 0.8]], "mu": [-1, 0, 1.5]},
    ),
    "capture-recapture": (
        """survival ~ dunif(0, 1)
        capture ~ dunif(0, 1)
        for (i in 1:N) {
          z[i, first[i]] <- 1
          for (t in (first[i] + 1):4) {
            phi[i, t - 1] <- survival
            alive[i, t] <- phi[i, t - 1] * z[i, t - 1]
            z[i, t] ~ dbern(alive[i, t])
            y[i, t] ~ dbern(capture * z[i, t])
          }
        }""",
        {
            "N": 4,
            "first": [1, 1, 2, 1],
            "y": [[1, 0, 1, 0], [1, 0, 0, 0], [0, 1, 1, 1], [1, 0, 1, 0]],
        },
        {"z": BIT},
        {"survival": 0.7, "capture": 0.6},
    ),
    "states with impossible moves": (
        """s ~ dunif(0, 1)
        p ~ dunif(0, 1)
        for (i in 1:2) {
          z[i, 1] <- 1
          for (t in 2:4) {
            move[1, i, t, 1] <- s * 0.6
            move[1, i, t, 2] <- s * 0.4
            move[1, i, t, 3] <- 1 - s
            move[2, i, t, 1:3] <- c(0, s, 1 - s)
            move[3, i, t, 1:3] <- c(0, 0, 1)
            seen[i, t, 1] <- p * (z[i, t] < 3)
            seen[i, t, 2] <- 1 - seen[i, t, 1]
            z[i, t] ~ dcat(move[z[i, t - 1], i, t, ])
            y[i, t] ~ dcat(seen[i, t, ])
          }
        }""",
        {"y": [[1, 2, 1, 2], [1, 2, 2, 2]]},
        {"z": THREE},
        {"s": 0.7, "p": 0.6},
    ),
    "occupancy": (
        """a ~ dnorm(0, 1)
        p ~ dunif(0, 1)
        for (i in 1:4) { logit(psi[i]) <- a * x[i]
          z[i] ~ dbern(psi[i])
          for (j in 1:3) { y[i, j] ~ dbern(z[i] * p) } }""",
        {"x": Y[:4], "y": [[0, 0, 0], [1, 0, 1], [0, 0, nan], [0, 1, 0]]},
        {"z": BIT},
        {"a": 0.5, "p": 0.4},
    ),
    "zero-inflated counts": (
        """psi ~ dunif(0, 1)
        rate ~ dgamma(2, 1)
        for (i in 1:6) { z[i] ~ dbern(psi)
          y[i] ~ dpois(z[i] * rate) }""",
        {"y": [0, 3, 0, 1, 0, 3]},
        {"z": BIT},
        {"psi": 0.6, "rate": 1.5},
    ),
    "N-mixture": (
        """lambda ~ dgamma(8, 2)
        p ~ dbeta(5, 5)
        for (i in 1:2) { N[i] ~ dpois(lambda)
          for (j in 1:3) { y[i, j] ~ dbin(p, N[i]) } }""",
        {"y": [[2, 0, 3], [5, 4, 4]]},
        {"N": range(60)},
        {"lambda": 4, "p": 0.5},
    ),
    "a count of a count": (
        """p ~ dbeta(5, 5)
        M ~ dpois(6) T(2, )
        N ~ dbin(0.7, M)
        y ~ dbin(p, N)""",
        {"y": 3},
        {"M": range(60), "N": range(60)},
        {"p": 0.5},
    ),
    "missing predictors": (
        """q ~ dbeta(2, 2)
        for (j in 1:2) { b[j] ~ dnorm(0, 1) }
        for (i in 1:5) { for (j in 1:2) { x[i, j] ~ dbern(q) }
          y[i] ~ dnorm(inprod(x[i, ], b[]), 1) }""",
        {"y": Y, "x": [[1, nan], [0, 1], [nan, nan], [1, 1], [nan, 0]]},
        {"x": BIT},
        {"q": 0.4, "b": [1.2, -0.5]},
    ),
    "variable selection": (
        """for (j in 1:2) { g[j] ~ dbern(0.5)
          b[j] ~ dnorm(0, 1) }
        effect <- g * b
        mu <- X %*% effect
        for (i in 1:5) { y[i] ~ dnorm(mu[i], 1) }""",
        {"y": Y, "X": [[-1, 0.3], [0, 1], [2, -1], [1.5, 0.2], [0, 0]]},
        {"g": BIT},
        {"b": [1.0, 0.4]},
    ),
    "recursion through derived nodes": (
        """p ~ dbeta(2, 2)
        total[1] <- 0
        for (t in 1:5) { z[t] ~ dbern(p)
          total[t + 1] <- total[t] + z[t]
          y[t] ~ dnorm(total[t + 1], 1) }""",
        {"y": Y},
        {"z": BIT},
        {"p": 0.4},
    ),
    "an index that leaves its array": (
        """for (k in 1:2) { mu[k] ~ dnorm(0, 1) }
        for (i in 1:3) { z[i] ~ dbin(0.4, 3)
          y[i] ~ dnorm(ifelse(z[i] == 0, 0, mu[z[i]]), 1) }""",
        {"y": Y[:3]},
        {"z": range(4)},
        {"mu": [-1, 2]},
    ),
    "an observed sum": (
        "p ~ dbeta(2, 2)\n a ~ dbin(p, 6)\n b ~ dpois(2)\n total ~ dsum(a, b)",
        {"total": 5},
        {"a": range(7), "b": range(9)},
        {"p": 0.4},
    ),
    "entry, survival and capture": (
        """entry ~ dbeta(2, 2)
        for (i in 1:2) { z[i, 1] ~ dbern(entry)
          for (t in 2:4) { out[i, t - 1] <- 1 - z[i, t - 1]
            z[i, t] ~ dbern(0.7 * z[i, t - 1] + entry * prod(out[i, 1:(t - 1)])) }
          for (t in 1:4) { y[i, t] ~ dbern(0.5 * z[i, t]) } }""",
        {"y": [[0, 1, 0, 0], [0, 0, 0, 0]]},
        {"z": BIT},
        {"entry": 0.3},
    ),
}

DAIL_MADSEN = (
    """rate ~ dunif(0, 10)  phi ~ dunif(0, 1)  gamma ~ dunif(0, 2)  p ~ dunif(0, 1)
    for (i in 1:M) { N[i, 1] ~ dpois(rate)
      for (t in 2:4) { S[i, t] ~ dbin(phi, N[i, t - 1])
        R[i, t] ~ dpois(gamma)
        N[i, t] <- S[i, t] + R[i, t] }
      for (t in 1:4) { C[i, t] ~ dbin(p, N[i, t]) } }""",
    {"M": 3, "C": [[2, 1, 3, 0], [0, 0, 1, 1], [4, 2, 2, 3]]},
)
