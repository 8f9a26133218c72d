/**
 * Logistic regression from labels of which some were given at random.
 * Copy it, edit it, and give it to StanClassifier or to --model.
 *
 * It is reference/logistic.stan for the true class, which a label shows with the chance
 * 1 - noise. So a few wrong labels sway it less. It predicts the true class, and its
 * own `log_lik` is that of the labels.
 */
data {
  int<lower=0> N;       // labelled rows, sorted by domain
  int<lower=2> K;       // classes
  int<lower=1> V;       // features
  int<lower=1> D;       // domains; some have no rows
  matrix[N, V] X;
  array[N] int<lower=1, upper=K> y;
  array[D] int start;   // domain d has the rows start[d] : stop[d]
  array[D] int stop;
  row_vector[V] centre; // the rows' mean
  real<lower=0> spread; // and their typical distance from it
}
transformed data {
  // K - 1 contrasts give K that sum to zero, any two of them a standard normal apart.
  matrix[K - 1, K] contrasts = rep_matrix(0, K - 1, K);
  for (c in 1 : K - 1) {
    contrasts[c, 1 : c + 1] = append_col(ones_row_vector(c), -c) / sqrt(2.0 * c * (c + 1));
  }
}
parameters {
  real<lower=0> scale;          // the standard deviation of a typical logit
  real<lower=0, upper=1> shared_fraction;
  real<lower=0> intercept_ratio;
  real<lower=0, upper=1> noise; // the chance that a label was given at random
  matrix[V, K - 1] shared_z;
  array[D] matrix[V, K - 1] own_z;
  row_vector[K - 1] shared_intercept_z;
  array[D] row_vector[K - 1] own_intercept_z;
}
transformed parameters {
  // What stanal reads: the logits of a row's true class are x * weight[d] + intercept[d].
  array[D] matrix[V, K] weight;
  array[D] row_vector[K] intercept;
  vector[N] log_lik; // of the labels as they were given
  for (d in 1 : D) {
    weight[d] = (sqrt(shared_fraction) * shared_z + sqrt(1 - shared_fraction) * own_z[d])
                * (scale / spread * contrasts);
    intercept[d] = scale * (0.5 * shared_intercept_z + intercept_ratio * own_intercept_z[d])
                   * contrasts - centre * weight[d];
    if (stop[d] >= start[d]) {
      matrix[stop[d] - start[d] + 1, K] products = X[start[d] : stop[d]] * weight[d];
      for (n in start[d] : stop[d]) {
        real if_careful = log_softmax((products[n - start[d] + 1] + intercept[d])')[y[n]];
        log_lik[n] = log_mix(noise, -log(K), if_careful);
      }
    }
  }
}
model {
  scale ~ lognormal(log(8), 0.35);
  shared_fraction ~ beta(1.5, 1);
  intercept_ratio ~ lognormal(log(0.15), 1);
  noise ~ beta(2, 8);
  to_vector(shared_z) ~ std_normal();
  shared_intercept_z ~ std_normal();

  for (d in 1 : D) {
    to_vector(own_z[d]) ~ std_normal();
    own_intercept_z[d] ~ std_normal();
  }
  target += sum(log_lik);
}
