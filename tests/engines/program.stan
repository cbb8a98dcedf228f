data {
  int<lower=0> N;
  int<lower=0> k;
  int pick;
  real shift;
  real edge;
  vector[0] none;
}
parameters {
  real<lower=0, upper=1> theta;
  real<lower=edge> class;
  vector[0] nothing;
}
model {
  vector[2] means = [5, 6]';
  theta ~ beta(1, 1);
  k ~ binomial(N, theta);
  class ~ normal(fmax(means[pick], edge), 1 - shift);
}
generated quantities {
  int big = 123456789;
  real third = 1.0 / 3;
  matrix[2, 3] double = [[1, 2, 3], [4, 5, 6]];
  tuple(real, int) time = (0.5, 2);
}
