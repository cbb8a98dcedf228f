// gaussian_log_integral and gaussian_transport, computed in doubles, with the gradient by one
// reverse sweep through the factorisation. gaussian_factor.stan explains the arguments.
#include <cstring>
#include <list>

namespace bayesrun {
namespace gaussian {
using namespace stan::math;
using vectors::Vector;

constexpr double LEAST_SHARE = 1e-13;  // of a diagonal entry that its pivot must keep

// The data as integers from 0, with the slot that each step of the elimination updates.
//
// The last columns are thin: they have only a pivot and the last row. A column's slots from
// `thin[k]` on are in those rows, so they update just two slots each, and need no targets.
struct Plan {
  const double *terms, *row_of;
  int n, slots;
  std::vector<int> first, row, thin, target, factors, ends, slot;
  const double* multiple;
};

template <typename Matrix, typename Column>
const Plan& plan_of(const Matrix& products, const Matrix& terms, const Column& starts,
                    const Column& row_of) {
  // The arguments are variables of the data block, so their addresses identify them.
  static thread_local std::list<Plan> plans;
  for (const Plan& plan : plans)
    if (plan.terms == terms.data() && plan.row_of == row_of.data()) return plan;
  plans.push_back({terms.data(), row_of.data(), int(starts.size()) - 2, int(row_of.size())});
  Plan& plan = plans.back();
  for (int k = 0; k < starts.size(); ++k) plan.first.push_back(starts.data()[k] - 1);
  for (int p = 0; p < plan.slots; ++p) plan.row.push_back(row_of.data()[p] - 1);
  for (int t = 0; t < terms.rows(); ++t) plan.slot.push_back(terms.data()[t] - 1);
  plan.multiple = terms.data() + terms.rows();
  for (int p = 0; p < products.rows(); ++p) {
    for (int c = 0; c < 3; ++c) plan.factors.push_back(products(p, c) - 1);
    plan.ends.push_back(products(p, 3));
  }
  const int *first = plan.first.data(), *row = plan.row.data();
  int first_thin = plan.n;
  while (first_thin && first[first_thin] - first[first_thin - 1] == 2) --first_thin;
  for (int k = 0; k < plan.n; ++k) {
    int p = first[k] + 1;
    for (; row[p] < first_thin; ++p)
      for (int q = p, slot = first[row[p]]; q < first[k + 1]; ++q) {
        while (row[slot] != row[q]) ++slot;
        plan.target.push_back(slot);
      }
    plan.thin.push_back(p);
  }
  return plan;
}

// The constant lower triangle C, column by column, each with its diagonal first.
struct Directions {
  const double* value;
  std::vector<int> first, row;
  std::vector<double> inverse;  // of the diagonal
  double log_determinant = 0;

  int size() const { return inverse.size(); }

  // x becomes C^-1 x.
  void solve(double* const x) const {
    const double* const c = value;
    const int* const at = row.data();
    for (int k = 0; k < size(); ++k) {
      const double own = x[k] *= inverse[k];
      const int end = first[k + 1];
#pragma unroll 4
      for (int p = first[k] + 1; p < end; ++p) x[at[p]] -= c[p] * own;
    }
  }

  // x becomes C'^-1 x. Four running sums keep the processor's adders busy.
  void solve_transposed(double* const x) const {
    const double* const c = value;
    const int* const at = row.data();
    for (int k = size(); k--;) {
      const int diagonal = first[k];
      double sums[4] = {};
      int p = first[k + 1] - 1;
      for (; p > diagonal + 3; p -= 4)
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[i] += c[p - i] * x[at[p - i]];
      for (; p > diagonal; --p) sums[0] += c[p] * x[at[p]];
      x[k] = (x[k] - (sums[0] + sums[1]) - (sums[2] + sums[3])) * inverse[k];
    }
  }
};

template <typename Matrix>
const Directions& directions_of(const Matrix& entries) {
  static thread_local std::list<Directions> known;
  const double* const value = entries.data() + 2 * entries.rows();
  for (const Directions& each : known)
    if (each.value == value) return each;
  known.push_back({value});
  Directions& made = known.back();
  for (int p = 0; p < entries.rows(); ++p) {
    made.row.push_back(entries(p, 1) - 1);
    if (entries(p, 0) != entries(p, 1)) continue;
    made.first.push_back(p);
    made.inverse.push_back(1 / value[p]);
    made.log_determinant += std::log(value[p]);
  }
  made.first.push_back(entries.rows());
  return made;
}

inline double* zeros(int size) {
  double* memory = ChainableStack::instance_->memalloc_.alloc_array<double>(size);
  std::memset(memory, 0, size * sizeof(double));
  return memory;
}

struct Factor {
  const Plan* plan;
  Vector atoms;
  double *U, *inverse;  // of each pivot
  double log_volume;    // (n log 2 pi - the sum of the logs of the pivots) / 2
  double least_residual;

  Factor(const Plan& plan, Vector atoms)
      : plan(&plan), atoms(atoms), U(zeros(plan.slots)), inverse(zeros(plan.n)) {
    const int *first = plan.first.data(), *target = plan.target.data(), *f = plan.factors.data();
    const int *slot = plan.slot.data(), *row = plan.row.data(), *thin = plan.thin.data();
    const double *a = atoms.value, *multiple = plan.multiple;
    double* const u = U;
    int t = 0;
    for (const int end : plan.ends) {
      const double value = a[f[0]] * a[f[1]] * a[f[2]];
      for (f += 3; t < end; ++t) u[slot[t]] += multiple[t] * value;
    }
    for (int k = 0; k < plan.n; ++k) inverse[k] = LEAST_SHARE * u[first[k]];  // until it is known
    least_residual = LEAST_SHARE * u[plan.slots - 1] - 1;
    double explained = 0;
    double logs = 0, running = 1;  // a product of pivots, which saves most of the logs
    for (int k = 0; k < plan.n; ++k) {
      const int end = first[k + 1];
      const double pivot = u[first[k]], least = inverse[k], over = inverse[k] = 1 / pivot;
      if (!(pivot > least))
        throw std::domain_error("the precision matrix of the normal unknowns is singular");
      running *= pivot;
      if (running > 1e30 || running < 1e-30) logs += std::log(running), running = 1;
      for (int p = first[k] + 1; p < thin[k]; ++p) {
        const double ratio = u[p] * over;
        for (int q = p; q < end; ++q) u[*target++] -= ratio * u[q];
      }
      const double last = u[end - 1];
      for (int p = thin[k]; p < end - 1; ++p) {
        const double ratio = u[p] * over;
        double* const column = u + first[row[p]];
        column[0] -= ratio * u[p];
        column[1] -= ratio * last;
      }
      explained += last * last * over;
    }
    u[plan.slots - 1] -= explained;
    log_volume = (plan.n * LOG_TWO_PI - logs - std::log(running)) / 2;
  }

  // Carries the gradients with respect to U, in G, and to log_volume back to the atoms.
  void reverse(double* const G, const double of_volume) const {
    if (!atoms.adjoint) return;
    const int *first = plan->first.data(), *f = plan->factors.data(), *slot = plan->slot.data();
    const int* target = plan->target.data() + plan->target.size();
    const int *row = plan->row.data(), *thin = plan->thin.data();
    const double of_residual = G[plan->slots - 1];
    const double *const u = U, *a = atoms.value, *multiple = plan->multiple;
    for (int k = plan->n; k--;) {
      const int end = first[k + 1];
      const double over = inverse[k];
      const double last = u[end - 1];
      double of_pivot = of_residual * last * last * over - of_volume / 2;
      double of_last = 2 * of_residual * last * over;
      for (int p = thin[k]; p < end - 1; ++p) {
        const double ratio = u[p] * over, *const column = G + first[row[p]];
        const double sum = column[0] * u[p] + column[1] * last;
        G[p] -= sum * over + column[0] * ratio;
        of_last += column[1] * ratio;
        of_pivot += sum * ratio;
      }
      G[end - 1] -= of_last;
      for (int p = thin[k] - 1; p > first[k]; --p) {
        const double ratio = u[p] * over;
        double sum = 0;
        for (int q = end - 1; q >= p; --q) {
          const double g = G[*--target];
          sum += g * u[q];
          G[q] -= g * ratio;
        }
        G[p] -= sum * over;
        of_pivot += sum * ratio;
      }
      G[first[k]] += of_pivot * over;
    }
    double* const gradient = atoms.adjoint;
    int t = 0;
    for (const int end : plan->ends) {
      double sum = 0;
      for (; t < end; ++t) sum += multiple[t] * G[slot[t]];
      gradient[f[0]] += sum * a[f[1]] * a[f[2]];
      gradient[f[1]] += sum * a[f[0]] * a[f[2]];
      gradient[f[2]] += sum * a[f[0]] * a[f[1]];
      f += 3;
    }
  }
};

// The map from standard normals to x. It goes by way of y, which for a frozen cell is the distance
// along its direction, and for a live one is x itself.
struct Transport {
  Factor factor;
  const Directions* C;
  Vector white, result;
  int n, live;
  double *y, *sd;

  Transport(const Factor& factor, const Directions& directions, Vector white)
      : factor(factor), C(&directions), white(white), result(vectors::zeros(white.size + 1, true)),
        n(white.size), live(n - C->size()), y(zeros(n)), sd(vectors::allocate(n)) {
    const int *first = factor.plan->first.data(), *row = factor.plan->row.data();
    const double *const u = factor.U, *const inverse = factor.inverse, *const z = white.value;
    double *const x = result.value, squares = 0;
    for (int k = 0; k < n; ++k) sd[k] = std::sqrt(inverse[k]), squares += z[k] * z[k];
    for (int k = live; k < n; ++k) y[k] = u[first[k] + 1];
    C->solve(y + live);
    for (int k = live; k < n; ++k) x[k] = y[k] = z[k] * sd[k] - y[k] * inverse[k];
    C->solve_transposed(x + live);
    x[n] = 1;
    for (int k = live; k--;) {
      double pull = 0;
      for (int p = first[k] + 1; p < first[k + 1]; ++p) pull += u[p] * x[row[p]];
      x[k] = y[k] = z[k] * sd[k] - pull * inverse[k];
    }
    x[n] = factor.log_volume - C->log_determinant + squares / 2;
  }

  void reverse() const {
    const int *first = factor.plan->first.data(), *row = factor.plan->row.data();
    const double *const u = factor.U, *const x = result.value, of_last = result.adjoint[n];
    double *const G = zeros(factor.plan->slots), *const of_x = result.adjoint;
    // Passes the gradient of y[k] to its pivot and its standard normal. Gives that of its pull.
    const auto of_pull = [&](int k) {
      const double scaled = of_x[k] * factor.inverse[k], z = white.value[k];
      if (white.adjoint) white.adjoint[k] += of_x[k] * sd[k] + of_last * z;
      G[first[k]] = scaled * (z * sd[k] / 2 - y[k]);
      return -scaled;
    };
    for (int k = 0; k < live; ++k) {
      const double own = of_pull(k);
      const int end = first[k + 1] - 1;
      for (int p = first[k] + 1; p < end; ++p) G[p] = own * x[row[p]], of_x[row[p]] += own * u[p];
      G[end] = own;
    }
    C->solve(of_x + live);
    for (int k = live; k < n; ++k) of_x[k] = of_pull(k);
    C->solve_transposed(of_x + live);
    for (int k = live; k < n; ++k) G[first[k] + 1] = of_x[k];
    factor.reverse(G, of_last);
  }
};
}  // namespace gaussian

// Both take and give the vectors of for_stan.hpp.
template <typename Atoms, typename Matrix, typename Column>
auto gaussian_log_integral(const Atoms& atoms, const Matrix& products, const Matrix& terms,
                           const Column& starts, const Column& row_of, std::ostream*) {
  using namespace gaussian;
  const Factor factor(plan_of(products, terms, starts, row_of), vectors::ours(atoms));
  const int last = factor.plan->slots - 1;
  if (!(factor.U[last] > factor.least_residual))
    throw std::domain_error("the normal residuals have lost their digits");
  const double value = factor.log_volume - factor.U[last] / 2;
  if constexpr (vectors::is_unknown<Atoms>) {
    return make_callback_var(value, [factor, last](auto& result) {
      double* const G = zeros(last + 1);
      G[last] = -result.adj() / 2;
      factor.reverse(G, result.adj());
    });
  } else {
    return value;
  }
}

template <typename White, typename Atoms, typename Matrix, typename Column>
auto gaussian_transport(const White& white, const Matrix& directions, const Atoms& atoms,
                        const Matrix& products, const Matrix& terms, const Column& starts,
                        const Column& row_of, std::ostream*) {
  using namespace gaussian;
  const Factor factor(plan_of(products, terms, starts, row_of), vectors::ours(atoms));
  const Transport transport(factor, directions_of(directions), vectors::ours(white));
  if constexpr (vectors::is_unknown<White> || vectors::is_unknown<Atoms>) {
    reverse_pass_callback([transport] { transport.reverse(); });
    return transport.result;
  } else {
    return Eigen::VectorXd(Eigen::Map<Eigen::VectorXd>(transport.result.value, white.size() + 1));
  }
}
}  // namespace bayesrun
