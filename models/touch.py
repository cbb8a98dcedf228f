"""The model of touch.jags, written in Python."""

from bayesrun import Beta, Binomial, Data, Dim, Gamma, Model


class Touch(Model):
    subject = Dim()
    N = Data(subject)
    omega = Beta(1, 1)
    spread = Gamma(0.01, rate=0.01)
    kappa = spread + 2
    theta = Beta(omega * spread + 1, (1 - omega) * spread + 1).over(subject)
    k = Binomial(n=N, p=theta).observed()
