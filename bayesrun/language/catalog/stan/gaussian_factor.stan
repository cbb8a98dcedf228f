// The sparse factor of a symmetric matrix M = U D^-1 U', with the pivots D on U's diagonal. Column k
// of the lower triangle fills slots starts[k] to starts[k + 1] - 1, its diagonal first, and row_of
// gives each slot's row. A row of products names three atoms and its last row of terms, and each
// term adds a multiple of that product to a slot. A pivot that cancels to rounding error is refused.
// After the slots comes the least value of the last slot that is more than rounding error.
vector gaussian_factor(vector atoms, data matrix products, data matrix terms, data vector starts,
                       data vector row_of) {
  array[rows(starts)] int first = to_int(to_array_1d(starts));
  vector[rows(row_of)] U = zeros_vector(rows(row_of));
  int done = 0;
  for (p in 1:rows(products)) {
    real value = prod(atoms[to_int(to_array_1d(products[p, 1:3]))]);
    for (t in (done + 1):to_int(products[p, 4])) U[to_int(terms[t, 1])] += terms[t, 2] * value;
    done = to_int(products[p, 4]);
  }
  vector[rows(starts) - 1] least = 1e-13 * U[first[1:(rows(starts) - 1)]];
  for (k in 1:(rows(starts) - 2)) {
    if (!(U[first[k]] > least[k])) reject("the precision matrix of the normal unknowns is singular");
    for (p in (first[k] + 1):(first[k + 1] - 1)) {
      real ratio = U[p] / U[first[k]];
      int slot = first[to_int(row_of[p])];
      for (q in p:(first[k + 1] - 1)) {
        while (row_of[slot] < row_of[q]) slot += 1;
        if (row_of[slot] == row_of[q]) U[slot] -= ratio * U[q];
      }
    }
  }
  return append_row(U, least[rows(least)]);
}
