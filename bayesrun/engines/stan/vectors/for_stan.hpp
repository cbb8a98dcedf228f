// Stan's vector functions on vectors.hpp. patches.py sends a generated program's calls here.
//
// Each takes what Stan's function takes, or a Vector. Unless it is given a vector and an unknown,
// it calls Stan's. An invalid argument gives NaN where Stan's would throw: either rejects the step.
namespace vectors {

using stan::math::var;
using Unknowns = stan::arena_t<Eigen::Matrix<var, -1, 1>>;

double* allocate(long size) {
  return stan::math::ChainableStack::instance_->memalloc_.alloc_array<double>(size);
}

void record(const Step& step) {
  stan::math::reverse_pass_callback([step] { pull_back(step); });
}

inline Vector from_stan(const var* x, long size) {
  const Vector result = zeros(size, true);
  const auto nodes = reinterpret_cast<stan::math::vari**>(allocate(size));
  for (long i = 0; i < size; ++i) nodes[i] = x[i].vi_, result.value[i] = x[i].val();
  stan::math::reverse_pass_callback([nodes, result] {
    for (long i = 0; i < result.size; ++i) nodes[i]->adj_ += result.adjoint[i];
  });
  return result;
}

template <typename Number>
Vector from_stan(const Number* x, long size) {
  const Vector result{allocate(size), nullptr, size};
  std::copy_n(x, size, result.value);
  return result;
}

inline Unknowns to_stan(Vector x) {
  Unknowns result(x.size);
  var* nodes = result.data();
  for (long i = 0; i < x.size; ++i) nodes[i] = var(x.value[i]);
  if (x.adjoint)
    stan::math::reverse_pass_callback([nodes, x] {
      for (long i = 0; i < x.size; ++i) x.adjoint[i] += nodes[i].adj();
    });
  return result;
}

inline var number(Vector x) { return to_stan(x).coeff(0); }

template <typename T, typename Plain = std::decay_t<T>>
constexpr bool is_ours = std::is_same_v<Plain, Vector>;
template <typename T, typename Plain = std::decay_t<T>>
constexpr bool is_vector
    = is_ours<T> || stan::is_eigen_col_vector<T>::value || std::is_same_v<Plain, std::vector<int>>;
template <typename T>
constexpr bool is_unknown = is_ours<T> || stan::is_var<stan::scalar_type_t<T>>::value;
template <typename... T>
constexpr bool suits = (is_vector<T> || ...) && (is_unknown<T> || ...)
                       && ((is_vector<T> || stan::is_stan_scalar<T>::value) && ...);
// stanc keeps data in a Map, which outlives the gradient.
template <typename T>
constexpr bool is_data_vector = std::is_same_v<std::decay_t<T>, Eigen::Map<Eigen::VectorXd>>;
template <typename T>
constexpr bool is_data_matrix = std::is_same_v<std::decay_t<T>, Eigen::Map<Eigen::MatrixXd>>;

template <typename T>
Vector ours(const T& x) {
  if constexpr (is_ours<T>) return x;
  else if constexpr (is_data_vector<T>) return {const_cast<double*>(x.data()), nullptr, x.size()};
  else if constexpr (stan::is_stan_scalar<T>::value) return from_stan(&x, 1);
  else if constexpr (!stan::is_eigen<T>::value) return from_stan(x.data(), x.size());
  else if constexpr (T::Flags & Eigen::DirectAccessBit && T::InnerStrideAtCompileTime == 1)
    return from_stan(x.data(), x.size());
  else return ours(Eigen::Matrix<typename T::Scalar, -1, 1>(x));
}

// A value as the rest of Stan takes it.
template <typename T>
decltype(auto) stans(T&& x) {
  if constexpr (is_ours<T>) return to_stan(x);
  else return std::forward<T>(x);
}

inline Vector operator+(Vector a, Vector b) { return binary(kAdd, a, b); }
inline Vector operator-(Vector a, Vector b) { return binary(kSubtract, a, b); }
inline Vector operator*(Vector a, Vector b) { return binary(kMultiply, a, b); }
inline Vector operator/(Vector a, Vector b) { return binary(kDivide, a, b); }
inline Vector operator-(Vector x) { return unary(kMinus, x); }

// The sum over `size` elements, of which x may give just one.
inline Vector total(Vector x, long size) { return x.size == 1 ? x * ours(size) : total(x); }

inline var normal(Vector y, Vector mean, Vector sd) {
  const Vector gap = y - mean;
  const Vector z = sd.size == 1 ? gap * unary(kInv, sd) : gap / sd;
  const Vector exponent = ours(-0.5) * sum_of_squares(z);
  return number(sd.adjoint ? exponent - total(unary(kLog, sd), z.size) : exponent);
}

inline var poisson(Vector y, Vector log_mean) {
  return number(total(y * log_mean - unary(kExp, log_mean)));
}

inline var binomial(Vector y, Vector trials, Vector log_odds) {
  if (log_odds.size == 1) return number(logistic(total(y), total(trials, y.size), log_odds));
  return number(logistic(y, trials, log_odds));
}

template <typename X>
Vector predictor(const X& x, Vector intercept, Vector coefficients) {
  return intercept + matrix_times(x.data(), x.rows(), coefficients);
}

#define VECTORS_FUNCTION(name, parameters, value)                  \
  inline auto name##_of parameters { return value; }               \
  template <typename... T>                                         \
  auto name(T&&... x) {                                            \
    if constexpr (suits<T...>) return name##_of(ours(x)...);       \
    else return stan::math::name(stans(std::forward<T>(x))...);    \
  }

// Only for `~`, which needs a density up to a constant.
#define VECTORS_DENSITY(name, parameters, value)                          \
  inline var name##_of parameters { return value; }                       \
  template <bool propto, typename... T>                                   \
  auto name(T&&... x) {                                                   \
    if constexpr (propto && suits<T...>) return name##_of(ours(x)...);    \
    else return stan::math::name<propto>(stans(std::forward<T>(x))...);   \
  }

VECTORS_FUNCTION(add, (Vector a, Vector b), a + b)
VECTORS_FUNCTION(subtract, (Vector a, Vector b), a - b)
VECTORS_FUNCTION(elt_multiply, (Vector a, Vector b), a * b)
VECTORS_FUNCTION(elt_divide, (Vector a, Vector b), a / b)
VECTORS_FUNCTION(divide, (Vector a, Vector b), a / b)
VECTORS_FUNCTION(minus, (Vector x), -x)
VECTORS_FUNCTION(exp, (Vector x), unary(kExp, x))
VECTORS_FUNCTION(log, (Vector x), unary(kLog, x))
VECTORS_FUNCTION(square, (Vector x), unary(kSquare, x))
VECTORS_FUNCTION(sqrt, (Vector x), unary(kSqrt, x))
VECTORS_FUNCTION(inv_sqrt, (Vector x), unary(kInvSqrt, x))
VECTORS_FUNCTION(inv, (Vector x), unary(kInv, x))
VECTORS_FUNCTION(inv_square, (Vector x), unary(kInvSquare, x))
VECTORS_FUNCTION(inv_logit, (Vector x), unary(kInvLogit, x))
VECTORS_FUNCTION(log1p, (Vector x), unary(kLog1p, x))
VECTORS_FUNCTION(log1m, (Vector x), unary(kLog1p, -x))
VECTORS_FUNCTION(log1p_exp, (Vector x), unary(kLog1pExp, x))
VECTORS_FUNCTION(log_inv_logit, (Vector x), -unary(kLog1pExp, -x))
VECTORS_FUNCTION(log1m_inv_logit, (Vector x), -unary(kLog1pExp, x))
VECTORS_FUNCTION(sum, (Vector x), number(total(x)))
VECTORS_FUNCTION(dot_product, (Vector a, Vector b), number(total(a * b)))
VECTORS_FUNCTION(dot_self, (Vector x), number(sum_of_squares(x)))

VECTORS_DENSITY(std_normal_lpdf, (Vector y), -0.5 * number(sum_of_squares(y)))
VECTORS_DENSITY(normal_lpdf, (Vector y, Vector mean, Vector sd), normal(y, mean, sd))
VECTORS_DENSITY(poisson_log_lpmf, (Vector y, Vector log_mean), poisson(y, log_mean))
VECTORS_DENSITY(bernoulli_logit_lpmf, (Vector y, Vector eta), binomial(y, ours(1.0), eta))
VECTORS_DENSITY(binomial_logit_lpmf, (Vector y, Vector n, Vector eta), binomial(y, n, eta))

template <bool propto, typename Y, typename X, typename A, typename B>
auto bernoulli_logit_glm_lpmf(const Y& y, const X& x, const A& a, const B& b) {
  if constexpr (propto && is_data_matrix<X> && suits<A, B>)
    return binomial(ours(y), ours(1.0), predictor(x, ours(a), ours(b)));
  else return stan::math::bernoulli_logit_glm_lpmf<propto>(y, x, stans(a), stans(b));
}

template <bool propto, typename Y, typename N, typename X, typename A, typename B>
auto binomial_logit_glm_lpmf(const Y& y, const N& n, const X& x, const A& a, const B& b) {
  if constexpr (propto && is_data_matrix<X> && suits<A, B>)
    return binomial(ours(y), ours(n), predictor(x, ours(a), ours(b)));
  else return stan::math::binomial_logit_glm_lpmf<propto>(y, n, x, stans(a), stans(b));
}

template <bool propto, typename Y, typename X, typename A, typename B>
auto poisson_log_glm_lpmf(const Y& y, const X& x, const A& a, const B& b) {
  if constexpr (propto && is_data_matrix<X> && suits<A, B>)
    return poisson(ours(y), predictor(x, ours(a), ours(b)));
  else return stan::math::poisson_log_glm_lpmf<propto>(y, x, stans(a), stans(b));
}

template <bool propto, typename Y, typename X, typename A, typename B, typename S>
auto normal_id_glm_lpdf(const Y& y, const X& x, const A& a, const B& b, const S& sd) {
  if constexpr (propto && is_data_matrix<X> && suits<Y, A, B, S>)
    return normal(ours(y), predictor(x, ours(a), ours(b)), ours(sd));
  else return stan::math::normal_id_glm_lpdf<propto>(stans(y), x, stans(a), stans(b), stans(sd));
}

template <typename A, typename B>
auto multiply(A&& a, B&& b) {
  if constexpr (suits<A, B>) return ours(a) * ours(b);
  else if constexpr (is_data_matrix<A> && suits<B>)
    return matrix_times(a.data(), a.rows(), ours(b));
  else return stan::math::multiply(stans(std::forward<A>(a)), stans(std::forward<B>(b)));
}

// `x[positions]`, or a range or an element of a Vector.
template <typename X, typename Index>
decltype(auto) rvalue(X&& x, const char* name, Index&& index) {
  using Kind = std::decay_t<Index>;
  if constexpr (std::is_same_v<Kind, stan::model::index_uni>)
    return number(slice(x, index.n_ - 1, 1));
  else if constexpr (std::is_same_v<Kind, stan::model::index_min_max>)
    return slice(x, index.min_ - 1, std::max(0, index.max_ - index.min_ + 1));
  else if constexpr (suits<X>) return gather(ours(x), index.ns_.data(), index.ns_.size());
  else return stan::model::rvalue(std::forward<X>(x), name, std::forward<Index>(index));
}

}  // namespace vectors
