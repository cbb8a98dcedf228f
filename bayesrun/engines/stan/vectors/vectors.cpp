// The arithmetic of vectors.hpp. It is compiled once, with the processor's widest instructions.

// CmdStan's own copy of Eigen was compiled without those, so the two must not be linked as one.
#define Eigen VectorsEigen
#include <Eigen/Core>

#include "vectors.hpp"

namespace vectors {
namespace {

using Array = Eigen::Map<Eigen::ArrayXd>;
using Fixed = Eigen::Map<const Eigen::ArrayXd>;

Array values(Vector x) { return {x.value, x.size}; }
Array adjoints(Vector x) { return {x.adjoint, x.size}; }
Array scratch(long size) { return {allocate(size), size}; }

// Room for a result, whose values are still to be set.
Vector result_of(long size, bool unknown) {
  const Vector result{allocate(size), unknown ? allocate(size) : nullptr, size};
  if (unknown) adjoints(result).setZero();
  return result;
}

void depends(decltype(Step::kind) kind, Vector result, Vector operand, double scale,
             const void* table = nullptr) {
  if (operand.adjoint) record({kind, result, operand, scale, table});
}

Vector broadcast(Vector x, long size) {
  if (x.size == size) return x;
  const Vector result = result_of(size, x.adjoint);
  values(result).setConstant(x.value[0]);
  depends(Step::kBroadcast, result, x, 1);
  return result;
}

Vector scaled(Vector x, Vector number) {
  const Vector result = result_of(x.size, x.adjoint || number.adjoint);
  values(result) = values(x) * number.value[0];
  depends(Step::kScaled, result, x, number.value[0]);
  depends(Step::kBroadcast, result, number, 1, x.value);
  return result;
}

Vector shifted(Vector x, double its_sign, Vector number, double sign) {
  if (its_sign == 1 && !number.adjoint && number.value[0] == 0) return x;
  const Vector result = result_of(x.size, x.adjoint || number.adjoint);
  values(result) = its_sign * values(x) + sign * number.value[0];
  depends(Step::kScaled, result, x, its_sign);
  depends(Step::kBroadcast, result, number, sign);
  return result;
}

// Eigen's own has no vector form. The quotient restores what the sum rounds away.
void log1p(const Array& x, Array result) {
  result = (1 + x).log();
  for (long i = 0; i < x.size(); ++i) {
    const double kept = (1 + x[i]) - 1, corrected = result[i] * (x[i] / kept);
    result[i] = kept == 0 ? x[i] : kept == x[i] ? result[i] : corrected;
  }
}

// exp(-|x|), and the inverse logit of x.
void logistic_parts(const Array& x, Array small, Array chance) {
  small = (-x.abs()).exp();
  for (long i = 0; i < x.size(); ++i) chance[i] = (x[i] > 0 ? 1 : small[i]) / (1 + small[i]);
}

}  // namespace

Vector zeros(long size, bool unknown) {
  const Vector result = result_of(size, unknown);
  values(result).setZero();
  return result;
}

void pull_back(const Step& step) {
  const long size = step.result.size;
  Array from = adjoints(step.result), to = adjoints(step.operand);
  const auto table = static_cast<const double*>(step.table);
  switch (step.kind) {
    case Step::kScaled: to += step.scale * from; break;
    case Step::kSlopes: to += step.scale * from * Fixed(table, size); break;
    case Step::kBroadcast:
      to[0] += step.scale * (table ? (from * Fixed(table, size)).sum() : from.sum());
      break;
    case Step::kReduced:
      if (table) to += step.scale * from[0] * Fixed(table, to.size());
      else to += from[0];
      break;
    case Step::kGathered:
      for (long i = 0; i < size; ++i) to[static_cast<const int*>(step.table)[i] - 1] += from[i];
      break;
    case Step::kMatrix:
      to.matrix().noalias()
          += Eigen::Map<const Eigen::MatrixXd>(table, size, to.size()).transpose() * from.matrix();
  }
}

Vector unary(Unary operation, Vector operand) {
  const Vector result = result_of(operand.size, operand.adjoint);
  Array x = values(operand), y = values(result), slope = scratch(operand.size);
  switch (operation) {
    case kMinus: y = -x, slope = -1; break;
    case kExp: y = x.exp(), slope = y; break;
    case kLog: y = x.log(), slope = 1 / x; break;
    case kSquare: y = x * x, slope = 2 * x; break;
    case kSqrt: y = x.sqrt(), slope = 0.5 / y; break;
    case kInvSqrt: y = 1 / x.sqrt(), slope = -0.5 * y * y * y; break;
    case kInv: y = 1 / x, slope = -y * y; break;
    case kInvSquare: y = 1 / (x * x), slope = -2 * y / x; break;
    case kInvLogit: logistic_parts(x, slope, y), slope /= (1 + slope).square(); break;
    case kLog1p: log1p(x, y), slope = 1 / (1 + x); break;
    case kLog1pExp: {
      Array small = scratch(operand.size);
      logistic_parts(x, small, slope);
      log1p(small, y);
      y += x.max(0.0);
    }
  }
  depends(Step::kSlopes, result, operand, 1, slope.data());
  return result;
}

Vector binary(Binary operation, Vector a, Vector b) {
  const long size = a.size == 1 ? b.size : a.size;
  if (a.size != b.size && operation != kDivide) {
    const double sign = operation == kSubtract ? -1 : 1;
    if (operation == kMultiply) return b.size == 1 ? scaled(a, b) : scaled(b, a);
    return b.size == 1 ? shifted(a, 1, b, sign) : shifted(b, sign, a, 1);
  }
  a = broadcast(a, size), b = broadcast(b, size);
  const Vector result = result_of(size, a.adjoint || b.adjoint);
  if (operation == kAdd || operation == kSubtract) {
    const double sign = operation == kAdd ? 1 : -1;
    values(result) = values(a) + sign * values(b);
    depends(Step::kScaled, result, a, 1);
    depends(Step::kScaled, result, b, sign);
  } else if (operation == kMultiply) {
    values(result) = values(a) * values(b);
    depends(Step::kSlopes, result, a, 1, b.value);
    depends(Step::kSlopes, result, b, 1, a.value);
  } else {
    Array inverse = scratch(size), ratio = scratch(b.adjoint ? size : 0);
    values(result) = values(a) / values(b);
    if (result.adjoint) inverse = 1 / values(b);
    if (b.adjoint) ratio = values(result) * inverse;
    depends(Step::kSlopes, result, a, 1, inverse.data());
    depends(Step::kSlopes, result, b, -1, ratio.data());
  }
  return result;
}

Vector gather(Vector x, const int* positions, long size) {
  const Vector result = result_of(size, x.adjoint);
  int* kept = reinterpret_cast<int*>(allocate(size / 2 + 1));
  std::copy_n(positions, size, kept);
  for (long i = 0; i < size; ++i) result.value[i] = x.value[positions[i] - 1];
  depends(Step::kGathered, result, x, 1, kept);
  return result;
}

Vector matrix_times(const double* matrix, long rows, Vector x) {
  const Vector result = result_of(rows, x.adjoint);
  values(result).matrix().noalias()
      = Eigen::Map<const Eigen::MatrixXd>(matrix, rows, x.size) * values(x).matrix();
  depends(Step::kMatrix, result, x, 1, matrix);
  return result;
}

Vector total(Vector x) {
  const Vector result = result_of(1, x.adjoint);
  result.value[0] = values(x).sum();
  depends(Step::kReduced, result, x, 1);
  return result;
}

Vector sum_of_squares(Vector x) {
  const Vector result = result_of(1, x.adjoint);
  result.value[0] = values(x).square().sum();
  depends(Step::kReduced, result, x, 2, x.value);
  return result;
}

// The binomial log likelihood less its constant. Log odds that are not finite give NaN.
Vector logistic(Vector successes, Vector trials, Vector log_odds) {
  const long size = log_odds.size;
  const Array x = values(log_odds), y = values(broadcast(successes, size));
  const Array n = values(broadcast(trials, size));
  Array small = scratch(size), slope = scratch(size);
  logistic_parts(x, small, slope);
  slope = y - n * slope;
  double logs = 0;
  if (trials.size == 1)  // each factor is at most 2, so a block's product is in range
    for (long at = 0; at < size; at += 512)
      logs += n[0] * std::log((1 + small.segment(at, std::min(512L, size - at))).prod());
  else
    logs = (n * (1 + small).log()).sum();
  const Vector result = result_of(1, log_odds.adjoint);
  result.value[0] = (y * x.min(0.0) + (y - n) * x.max(0.0) + 0 * x).sum() - logs;
  depends(Step::kReduced, result, log_odds, 1, slope.data());
  return result;
}

}  // namespace vectors
