// Maps standard normals to the x whose density is proportional to exp(-[x, 1] M [x, 1]' / 2), for M
// as in gaussian_factor. One more element follows x: minus the log of that density.
//
// The last cells are frozen: their columns have only a pivot and the last row, and their precision
// is C diag(pivots) C'. `directions` lists the lower triangle C in order, as (column, row, value).
vector gaussian_transport(vector white, data matrix directions, vector atoms, data matrix products,
                          data matrix terms, data vector starts, data vector row_of) {
  int n = rows(white);
  int count = rows(directions);
  int live = n - to_int(directions[count, 1]);
  array[n + 2] int first = to_int(to_array_1d(starts));
  array[count] int column = to_int(to_array_1d(live + directions[:, 1]));
  array[count] int at = to_int(to_array_1d(live + directions[:, 2]));
  vector[rows(row_of) + 1] U = gaussian_factor(atoms, products, terms, starts, row_of);
  vector[n] pivots = U[first[1:n]];
  vector[n + 1] x = ones_vector(n + 1);
  real last = (n * log(2 * pi()) - sum(log(pivots)) + dot_self(white)) / 2;
  for (k in (live + 1):n) x[k] = U[first[k] + 1];
  for (p in 1:count) {
    if (at[p] == column[p]) x[at[p]] /= directions[p, 3];
    else x[at[p]] -= directions[p, 3] * x[column[p]];
  }
  for (k in (live + 1):n) x[k] = white[k] / sqrt(pivots[k]) - x[k] / pivots[k];
  for (back in 1:count) {
    int p = count + 1 - back;
    if (at[p] == column[p]) {
      x[at[p]] /= directions[p, 3];
      last -= log(directions[p, 3]);
    } else x[column[p]] -= directions[p, 3] * x[at[p]];
  }
  for (back in 1:live) {
    int k = live + 1 - back;
    real pull = 0;
    for (p in (first[k] + 1):(first[k + 1] - 1)) pull += U[p] * x[to_int(row_of[p])];
    x[k] = white[k] / sqrt(pivots[k]) - pull / pivots[k];
  }
  x[n + 1] = last;
  return x;
}
