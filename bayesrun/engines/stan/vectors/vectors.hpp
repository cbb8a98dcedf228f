// Vector arithmetic for generated programs, differentiated a whole vector at a time.
//
// Stan records one node for each element of each operation. Here a vector is a plain array of
// values and one of adjoints, and an operation records one step. vectors.cpp has the arithmetic,
// and for_stan.hpp joins it to Stan's own types.

namespace vectors {

// `adjoint` is null for data. The memory lasts until the gradient has been taken.
struct Vector {
  double* value;
  double* adjoint;
  long size;
};

// How a result's adjoint goes back to one operand.
struct Step {
  enum { kScaled, kSlopes, kBroadcast, kReduced, kGathered, kMatrix } kind;
  Vector result, operand;
  double scale;
  const void* table;  // the slopes, the positions or the matrix
};

enum Unary {
  kMinus, kExp, kLog, kSquare, kSqrt, kInvSqrt, kInv, kInvSquare, kInvLogit, kLog1p, kLog1pExp
};
enum Binary { kAdd, kSubtract, kMultiply, kDivide };

double* allocate(long size);
void record(const Step& step);
void pull_back(const Step& step);

Vector zeros(long size, bool unknown);
Vector unary(Unary operation, Vector x);
// An operand of size 1 stands for that number in every element.
Vector binary(Binary operation, Vector a, Vector b);
// Shares its memory with x.
inline Vector slice(Vector x, long first, long size) {
  return {x.value + first, x.adjoint ? x.adjoint + first : nullptr, size};
}
Vector gather(Vector x, const int* positions, long size);
Vector matrix_times(const double* matrix, long rows, Vector x);
// These give a vector of size 1.
Vector total(Vector x);
Vector sum_of_squares(Vector x);
Vector logistic(Vector successes, Vector trials, Vector log_odds);

}  // namespace vectors
