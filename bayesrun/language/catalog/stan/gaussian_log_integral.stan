// The log of the integral over x of exp(-[x, 1] M [x, 1]' / 2), for M as in gaussian_factor.
real gaussian_log_integral(vector atoms, data matrix products, data matrix terms,
                           data vector starts, data vector row_of) {
  int n = rows(starts) - 2;
  int last = rows(row_of);
  vector[last + 1] U = gaussian_factor(atoms, products, terms, starts, row_of);
  if (!(U[last] + 1 > U[last + 1])) reject("the normal residuals have lost their digits");
  return (n * log(2 * pi()) - sum(log(U[to_int(to_array_1d(starts[1:n]))])) - U[last]) / 2;
}
