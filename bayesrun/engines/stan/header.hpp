// Precompiled once, and included before every Stan program.

// Stan's switch for index checks is a macro, which a precompiled header would freeze. As a function
// that each program defines, it is still optimised away, and one header serves both settings.
#include <stan/math/prim/meta/compiler_attributes.hpp>
inline bool bayesrun_checks_ranges();
#undef STAN_NO_RANGE_CHECKS_RETURN
#define STAN_NO_RANGE_CHECKS_RETURN \
  if (!bayesrun_checks_ranges()) return

// Start-up code cannot be precompiled, and is a quarter of a small program's compile. None of this
// is needed: CmdStan's main.o sets up autodiff itself, and Boost's initializers only fill tables
// that its functions would fill on first use. They are private, so other versions keep theirs.
#include <boost/version.hpp>
#if BOOST_VERSION == 108700
#define STAN_MATH_REV_CORE_INIT_CHAINABLESTACK_HPP
namespace boost::math::detail {
struct skipped { static void force_instantiate() {} };
#define SKIP_2(name)                                            \
  template <class, class> struct name;                          \
  template <class A> struct name<double, A> : skipped {};       \
  template <class A> struct name<long double, A> : skipped {};
#define SKIP_3(name)                                                     \
  template <class, class, class> struct name;                            \
  template <class A, class B> struct name<double, A, B> : skipped {};    \
  template <class A, class B> struct name<long double, A, B> : skipped {};
template <class> struct bessel_j1_initializer;
template <> struct bessel_j1_initializer<long double> : skipped {};
SKIP_2(bessel_k0_initializer) SKIP_2(bessel_k1_initializer)
SKIP_2(igamma_initializer) SKIP_2(lgamma_initializer)
SKIP_3(expm1_initializer) SKIP_3(owens_t_initializer)
#undef SKIP_2
#undef SKIP_3
}
#endif

#include <stan/model/model_header.hpp>

// Stan compiles a model's log density 16 times: for two containers and two scalar types, with and
// without constant terms, with and without the Jacobian. Sampling needs the density only up to a
// constant, so this serves every request from 2 of the 16.
template <bool Jacobian, typename Model, typename Vector>
auto bayesrun_log_prob(const Model& model, Vector& point, std::ostream* messages) {
  using Vars = Eigen::Matrix<stan::math::var, -1, 1>;
  if constexpr (std::is_same_v<Vector, Vars>) {
    Eigen::VectorXi none;
    return model.template log_prob_impl<true, Jacobian>(point, none, messages);
  } else if constexpr (std::is_same_v<typename Vector::value_type, double>) {
    stan::math::nested_rev_autodiff scope;
    Vars vars = Eigen::Map<Eigen::VectorXd>(point.data(), point.size());
    return bayesrun_log_prob<Jacobian>(model, vars, messages).val();
  } else {
    Vars vars = Eigen::Map<Vars>(point.data(), point.size());
    return bayesrun_log_prob<Jacobian>(model, vars, messages);
  }
}
