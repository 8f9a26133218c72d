// The log density of crf.stan, with its gradient by the forward-backward recursions in place of
// automatic differentiation.

#include <stan/math/rev.hpp>

#include <cmath>
#include <ostream>
#include <vector>

namespace chain {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// The data arguments of chain_lpmf. Indices start at one.
struct Sentences {
  const std::vector<int>&tag, &start, &domain, &token_start, &column;
  Eigen::Ref<const VectorXd> value;
  Eigen::Ref<const MatrixXd> token_vector, may_follow;
  Eigen::Ref<const VectorXd> may_open, may_close;
};

// Returns the log likelihood, and adds its gradient to d_weights and d_by_domain.
// Size is the number of tags or Eigen::Dynamic.
template <int Size>
double forward_backward(const Sentences& data, const double* weights, const MatrixXd& by_domain,
                        double* d_weights, MatrixXd& d_by_domain) {
  using Tags = Eigen::Matrix<double, Size, 1>;
  using Pairs = Eigen::Matrix<double, Size, Size>;  // (to, from)
  using Tokens = Eigen::Matrix<double, Size, Eigen::Dynamic>;
  const int K = Size == Eigen::Dynamic ? data.may_open.size() : Size;
  const int W = data.token_vector.rows();

  int longest = 0;
  for (size_t s = 0; s < data.domain.size(); ++s) {
    longest = std::max(longest, data.start[s + 1] - data.start[s]);
  }
  Tokens emission(K, longest), forward(K, longest), d_emission(K, longest);
  Tags sum(K), backward(K), ahead(K);
  Pairs transition(K, K), step(K, K), step_back(K, K), expected(K, K);
  double total = 0;
  int domain = -1;

  for (size_t s = 0; s < data.domain.size(); ++s) {
    const int first = data.start[s] - 1, length = data.start[s + 1] - data.start[s];
    const int* tag = &data.tag[first];
    const int* entries = &data.token_start[first];
    if (domain != data.domain[s] - 1) {
      domain = data.domain[s] - 1;
      transition = Eigen::Map<const Pairs>(by_domain.col(domain).data(), K, K);
      transition.array() -= transition.maxCoeff();
      step = transition.array().exp() * data.may_follow.transpose().array();
      step_back = step.transpose();
    }
    Eigen::Map<Pairs> d_transition(&d_by_domain(0, domain), K, K);
    const auto vectors = data.token_vector.middleCols(first, length);
    Eigen::Map<const MatrixXd> vector_weight(by_domain.col(domain).data() + K * K, W, K);
    Eigen::Map<MatrixXd> d_vector_weight(d_by_domain.col(domain).data() + K * K, W, K);

    emission.leftCols(length).noalias() = vector_weight.transpose() * vectors;
    for (int t = 0; t < length; ++t) {
      sum = emission.col(t);
      for (int e = entries[t] - 1; e < entries[t + 1] - 1; ++e) {
        sum += data.value[e] * Eigen::Map<const Tags>(weights + K * (data.column[e] - 1L), K);
      }
      emission.col(t) = sum.array() - sum.maxCoeff();
      total += emission(tag[t] - 1, t);
    }
    Eigen::Map<Eigen::ArrayXd> scores(emission.data(), K * length);
    scores = scores.exp();
    emission.col(0).array() *= data.may_open.array();
    emission.col(length - 1).array() *= data.may_close.array();

    // Each token's emissions are divided by what makes its forward values sum to one.
    for (int t = 0; t < length; ++t) {
      if (t) {
        sum.noalias() = step.lazyProduct(forward.col(t - 1));
        total += transition(tag[t] - 1, tag[t - 1] - 1);
        d_transition(tag[t] - 1, tag[t - 1] - 1) += 1;
      } else {
        sum.setOnes();
      }
      const double mass = sum.dot(emission.col(t));
      if (!(mass > 1e-300)) {
        return -INFINITY;
      }
      total -= std::log(mass);
      emission.col(t) *= 1 / mass;
      forward.col(t) = sum.cwiseProduct(emission.col(t));
    }

    backward.setOnes();
    expected.setZero();
    for (int t = length - 1; t >= 0; --t) {
      sum = -forward.col(t).cwiseProduct(backward);
      sum[tag[t] - 1] += 1;
      d_emission.col(t) = sum;
      for (int e = entries[t] - 1; e < entries[t + 1] - 1; ++e) {
        Eigen::Map<Tags>(d_weights + K * (data.column[e] - 1L), K) += data.value[e] * sum;
      }
      if (t) {
        ahead = emission.col(t).cwiseProduct(backward);
        expected.noalias() += ahead.lazyProduct(forward.col(t - 1).transpose());
        backward.noalias() = step_back.lazyProduct(ahead);
      }
    }
    d_transition -= expected.cwiseProduct(step);
    d_vector_weight.noalias() += vectors * d_emission.leftCols(length).transpose();
  }
  return total;
}

// Loops of a known length are unrolled. One to six entity types make 3 to 13 IOB2 tags.
inline auto for_tags(int count) {
  switch (count) {
    case 3: return forward_backward<3>;
    case 5: return forward_backward<5>;
    case 7: return forward_backward<7>;
    case 9: return forward_backward<9>;
    case 11: return forward_backward<11>;
    case 13: return forward_backward<13>;
    default: return forward_backward<Eigen::Dynamic>;
  }
}

}  // namespace chain

template <typename Z>
stan::return_type_t<Z> fast_log_density(
    const Z& z, Eigen::Ref<const Eigen::VectorXd> unit, const std::vector<int>& stiff,
    Eigen::Ref<const Eigen::MatrixXd> stiff_factor, Eigen::Ref<const Eigen::MatrixXd> loading,
    const std::vector<int>& tag, const std::vector<int>& sentence_start,
    const std::vector<int>& domain, const std::vector<int>& token_start,
    const std::vector<int>& column, Eigen::Ref<const Eigen::VectorXd> value,
    Eigen::Ref<const Eigen::MatrixXd> token_vector, Eigen::Ref<const Eigen::MatrixXd> may_follow,
    Eigen::Ref<const Eigen::VectorXd> may_open, Eigen::Ref<const Eigen::VectorXd> may_close,
    std::ostream*) {
  using Eigen::MatrixXd;
  using Eigen::VectorXd;
  const chain::Sentences data{tag,   sentence_start, domain,     token_start, column,
                              value, token_vector,   may_follow, may_open,    may_close};
  const int M = stiff.size();
  const long each = may_open.size() * (may_open.size() + token_vector.rows());
  const long terms = loading.rows(), first_term = z.size() - each * terms;

  VectorXd weights = unit.cwiseProduct(stan::math::value_of(z));
  VectorXd part(M);
  for (int m = 0; m < M; ++m) part[m] = stan::math::value_of(z.coeff(stiff[m] - 1));
  part = stiff_factor * part;
  for (int m = 0; m < M; ++m) weights[stiff[m] - 1] = part[m];

  const MatrixXd by_domain = Eigen::Map<MatrixXd>(&weights[first_term], each, terms) * loading;
  MatrixXd d_by_domain = MatrixXd::Zero(each, loading.cols());
  VectorXd gradient = -weights;
  const auto likelihood = chain::for_tags(may_open.size());
  const double total = likelihood(data, weights.data(), by_domain, gradient.data(), d_by_domain)
                       - 0.5 * weights.squaredNorm();

  if constexpr (stan::is_constant<Z>::value) {
    return total;
  } else {
    Eigen::Map<MatrixXd>(&gradient[first_term], each, terms) += d_by_domain * loading.transpose();
    for (int m = 0; m < M; ++m) part[m] = gradient[stiff[m] - 1];
    part = stiff_factor.transpose() * part;
    stan::arena_t<VectorXd> d_z = unit.cwiseProduct(gradient);
    for (int m = 0; m < M; ++m) d_z[stiff[m] - 1] = part[m];
    stan::arena_t<Eigen::Matrix<stan::math::var, -1, 1>> vars = z;
    return stan::math::make_callback_var(
        total, [vars, d_z](auto& out) mutable { vars.adj() += out.adj() * d_z; });
  }
}
