// Never run. Compiled into the precompiled header, so that the C++ templates behind common
// declarations and distributions are instantiated once, and not for every program.
data {
  int<lower=0> N;
  int<lower=0> K;
  vector[N] x;
  matrix[N, K] X;
  array[N] int<lower=1> group;
  array[N] int count;
  array[N] real y;
  array[N, K] int counts;
  array[N, K] real table;
}
parameters {
  real a;
  real<lower=0> s;
  real<lower=0, upper=1> p;
  vector[K] b;
  vector<lower=0>[K] t;
  vector<lower=0, upper=1>[N] q;
  array[K] real c;
  matrix[K, K] B;
}
model {
  a ~ normal(0, 1);
  a ~ normal(0, 1.5);
  a ~ normal(0.5, 1.5);
  s ~ gamma(0.5, 0.5);
  s ~ exponential(1);
  p ~ beta(1, 1);
  b ~ std_normal();
  b ~ normal(0, s);
  b ~ normal(a, s);
  q ~ beta(s + 1, (1 - p) * s);
  x ~ normal(a + b[group] + a * x, s);
  x ~ normal_id_glm(X, a, b, s);
  count ~ binomial(count, q);
  count ~ bernoulli_logit(b[group]);
  count ~ bernoulli_logit_glm(X, b[group], b);
  count ~ binomial_logit(count, b[group]);
  for (i in 1 : N) {
    y[i] ~ normal(c[group[i]] * x[i] + B[i, i], inv_sqrt(s) / s);
    count[i] ~ poisson(exp(t[i]));
    count[i] ~ bernoulli(inv_logit(a));
    count[i] ~ binomial(count[i], p);
  }
  b ~ normal(cholesky_decompose(B) * b, 1);
  target += sum(log(t)) + dot_product(x, b);
}
