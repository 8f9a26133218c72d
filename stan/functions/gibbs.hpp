// log_rising_row of gibbs.stanfunctions, step for step, without Stan's check of every index.
// The data block bounds the indices.

#include <stan/math/prim.hpp>

#include <cmath>
#include <ostream>
#include <vector>

inline double fast_log_rising_row(const Eigen::VectorXd& base, double weight,
                                  const Eigen::VectorXd& counts, int at,
                                  const std::vector<int>& word, const std::vector<int>& times,
                                  int first, int last, int own, std::ostream*) {
  double total = 0, product = 1;
  for (int j = first - 1; j < last; ++j) {
    const int v = at + word[j] - 1, n = times[j];
    const double c = base[v] + weight * (counts[v] - own * n);
    if (n == 1) {
      product *= c;
    } else if (n > 8) {
      total += stan::math::lgamma(c + n) - stan::math::lgamma(c);
    } else {
      for (int r = 0; r < n; ++r) product *= c + r;
    }
    if (product > 1e150 || product < 1e-150) {
      total += std::log(product);
      product = 1;
    }
  }
  return total + std::log(product);
}
