// The density of z and the labels in logistic.stan, with a hand-written gradient. Nearly all of
// its time goes to two products with the basis, which are made in single precision.

#include <stan/math/rev.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ostream>
#include <vector>

// Where the system can choose at run time, the products use the processor's wider instructions.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define SPAN_WIDE __attribute__((target_clones("fma", "default")))
#else
#define SPAN_WIDE
#endif

namespace in_span {

using Eigen::ArrayXd;
using Eigen::MatrixXd;
using Eigen::MatrixXf;
using Data = Eigen::Ref<const MatrixXd>;

constexpr int LANES = 8;  // numbers in one instruction
constexpr int ROWS = 8;   // of the basis, that are multiplied side by side
constexpr int PART = 32;  // rows that stay in the processor's cache between the two products
// A typedef, since clang drops `aligned` from a `using` alias, and its wide loads then crash.
typedef float Lanes __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
static_assert(alignof(Lanes) == 4, "the basis is aligned only as its numbers are");

inline int padded(int count, int step) { return (count + step - 1) / step * step; }

// logits(c, n) = dot(basis row n, coefficient column c). Rows and columns are `width` Lanes long.
SPAN_WIDE static void multiply(const Lanes* basis, int width, const MatrixXf& coefficient,
                               MatrixXf& logits) {
  for (int c = 0; c < logits.rows(); ++c) {
    const Lanes* column = reinterpret_cast<const Lanes*>(&coefficient(0, c));
    for (int n = 0; n < logits.cols(); n += ROWS) {
      Lanes sums[ROWS] = {};
      for (int r = 0; r < width; ++r) {
        for (int i = 0; i < ROWS; ++i) sums[i] += basis[(n + i) * width + r] * column[r];
      }
      for (int i = 0; i < ROWS; ++i) {
        const Lanes s = sums[i];
        logits(c, n + i) = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
      }
    }
  }
}

// The transpose of that product: adds d_logits(c, n) * basis row n to column c of d_coefficient.
SPAN_WIDE static void multiply_back(const Lanes* basis, int width, const MatrixXf& d_logits,
                                    MatrixXf& d_coefficient) {
  for (int c = 0; c < d_logits.rows(); ++c) {
    Lanes* column = reinterpret_cast<Lanes*>(&d_coefficient(0, c));
    for (int n = 0; n < d_logits.cols(); n += ROWS) {
      float factors[ROWS];
      for (int i = 0; i < ROWS; ++i) factors[i] = d_logits(c, n + i);
      for (int r = 0; r < width; ++r) {
        Lanes sum = column[r];
        for (int i = 0; i < ROWS; ++i) sum += basis[(n + i) * width + r] * factors[i];
        column[r] = sum;
      }
    }
  }
}

// The sum of the logarithms of some numbers, which lie within 1e-38 and 1e38 wherever the density
// is worth knowing. A logarithm takes many times as long as a product, so eight of them share one.
inline double sum_of_logs(const double* values, int count) {
  double total = 0;
  for (int first = 0; first < count; first += 8) {
    double product = 1;
    for (int i = first; i < std::min(first + 8, count); ++i) product *= values[i];
    total += std::log(product);
  }
  return total;
}

// Returns the log probability of the labels y, and replaces the logits by its gradient.
// Both are shaped (rows, classes).
inline double labels_density(Eigen::ArrayXXd& logits, const Data& y, bool multilabel) {
  if (multilabel) {
    const Eigen::ArrayXXd smaller = (-logits.abs()).exp(), mass = 1 + smaller;
    const double total = (y.array() * logits - logits.max(0.0)).sum()
                         - sum_of_logs(mass.data(), mass.size());
    logits = y.array() - (logits < 0).select(smaller, 1.0) / mass;
    return total;
  }
  logits.colwise() -= logits.rowwise().maxCoeff().eval();
  const double own = (y.array() * logits).sum();
  logits = logits.exp();
  const ArrayXd mass = logits.rowwise().sum();
  logits = y.array() - logits.colwise() / mass;
  return own - sum_of_logs(mass.data(), mass.size());
}

// Returns the log likelihood. `logits` holds their fixed part, and is replaced by its gradient,
// as `coefficient` is.
inline double likelihood(const std::vector<int>& packed, const Data& y, bool multilabel,
                         const Data& contrasts, MatrixXd& coefficient, MatrixXd& logits) {
  const int N = y.rows(), R = coefficient.rows(), C = coefficient.cols();
  const int width = padded(R, LANES) / LANES;
  MatrixXf single = MatrixXf::Zero(width * LANES, C), d_single = single, free(C, PART);
  single.topRows(R) = coefficient.cast<float>();
  Eigen::ArrayXXd part;
  double total = 0;
  for (int first = 0; first < N; first += PART) {
    const int count = std::min(PART, N - first);
    const Lanes* basis = reinterpret_cast<const Lanes*>(packed.data()) + long(first) * width;
    multiply(basis, width, single, free);
    part = logits.middleRows(first, count);
    part.matrix().noalias() += free.leftCols(count).transpose().cast<double>() * contrasts;
    total += labels_density(part, y.middleRows(first, count), multilabel);
    logits.middleRows(first, count) = part;
    free.leftCols(count) = (contrasts * part.matrix().transpose()).cast<float>();
    multiply_back(basis, width, free, d_single);
  }
  coefficient = d_single.topRows(R).cast<double>();
  return total;
}

}  // namespace in_span

// Stan has no type for single precision, so integers carry the bits. Zeros pad rows and columns.
inline std::vector<int> in_single_precision(in_span::Data basis, std::ostream*) {
  using namespace in_span;
  MatrixXf rows = MatrixXf::Zero(padded(basis.cols(), LANES), padded(basis.rows(), PART));
  rows.topLeftCorner(basis.cols(), basis.rows()) = basis.transpose().cast<float>();
  std::vector<int> packed(rows.size());
  std::memcpy(packed.data(), rows.data(), sizeof(float) * rows.size());
  return packed;
}

template <typename Z, typename Vector, typename Real, typename Weights, typename Base>
stan::return_type_t<Z> fast_log_density(const Z& z, const Vector& term_variance,
                                        const Real& damping, const Weights& hint_weight,
                                        const Base& base, const std::vector<int>& packed,
                                        in_span::Data loading, in_span::Data information,
                                        in_span::Data hints, in_span::Data contrasts,
                                        in_span::Data y, int multilabel, std::ostream*) {
  using namespace in_span;
  using stan::math::partials;
  using stan::math::value_of;
  const auto& terms = stan::math::to_ref(term_variance);
  const MatrixXd at = value_of(z);
  const int K = y.cols(), H = hint_weight.size();

  const ArrayXd variance = loading * value_of(terms);
  const ArrayXd learned = information.col(0).array() * variance;
  const ArrayXd z_precision = 1 / (1 + learned * value_of(damping));
  const ArrayXd unit = (variance * z_precision).sqrt();
  const ArrayXd squares = at.rowwise().squaredNorm();
  MatrixXd coefficient = unit.matrix().asDiagonal() * at;
  MatrixXd logits = MatrixXd::Constant(y.rows(), K, value_of(base));
  for (int h = 0; h < H; ++h) logits += value_of(hint_weight[h]) * hints.middleCols(h * K, K);
  const double total = (at.cols() * sum_of_logs(z_precision.data(), z_precision.size())
                        - (squares * z_precision).sum()) / 2
                       + likelihood(packed, y, multilabel, contrasts, coefficient, logits);

  auto result = stan::math::make_partials_propagator(z, terms, damping, hint_weight, base);
  if constexpr (!stan::is_constant<Z>::value) {
    const MatrixXd &d_coefficient = coefficient, &d_logits = logits;
    const ArrayXd d_log_unit = unit * at.cwiseProduct(d_coefficient).rowwise().sum().array();
    const ArrayXd d_z_variance = (squares * z_precision - at.cols() - d_log_unit) * z_precision / 2;
    const ArrayXd d_log_variance = d_log_unit / 2 + d_z_variance * learned * value_of(damping);
    partials<0>(result) = unit.matrix().asDiagonal() * d_coefficient
                          - z_precision.matrix().asDiagonal() * at;
    partials<1>(result) = loading.transpose() * (d_log_variance / variance).matrix();
    partials<2>(result)[0] = (d_z_variance * learned).sum();
    for (int h = 0; h < H; ++h) {
      partials<3>(result)[h] = hints.middleCols(h * K, K).cwiseProduct(d_logits).sum();
    }
    partials<4>(result)[0] = d_logits.sum();
  }
  return result.build(total);
}
