// Precompiled once, and included before every Stan program.

// Stan's switch for index checks is a macro, which a precompiled header would freeze. As a function
// that each program defines, it is still optimised away, and one header serves both settings.
#include <stan/math/prim/meta/compiler_attributes.hpp>
inline bool bayesrun_checks_ranges();
#undef STAN_NO_RANGE_CHECKS_RETURN
#define STAN_NO_RANGE_CHECKS_RETURN \
  if (!bayesrun_checks_ranges()) return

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
