/**
 * Ordinal regression (McCullagh, 1980), for classes in an order, such as stars.
 * Copy it, edit it, and give it to StanClassifier or to --model.
 *
 * A row has one score, from shared weights and its domain's own. Cutpoints divide the
 * scores among the classes. That is no softmax, so the program gives its own `proba`.
 */
functions {
  vector scores(matrix X, array[] int domain, matrix slope, vector shift) {
    vector[rows(X)] score;
    for (n in 1 : rows(X)) {
      score[n] = X[n] * slope[ : , domain[n]] + shift[domain[n]];
    }
    return score;
  }
}
data {
  int<lower=0> N;                            // labelled rows, sorted by domain
  int<lower=2> K;                            // classes
  int<lower=1> V;                            // features
  int<lower=1> D;                            // domains; some have no rows
  matrix[N, V] X;
  array[N] int<lower=1, upper=K> y;
  array[K] int<lower=1, upper=K> class_rank; // each class's place in their order
  array[N] int<lower=1, upper=D> domain;
  array[D] int start;                        // domain d has the rows start[d] : stop[d]
  array[D] int stop;
  row_vector[V] centre;                      // the rows' mean
  real<lower=0> spread;                      // and their typical distance from it

  int<lower=0> N_new;                        // rows to predict
  matrix[N_new, V] X_new;
  array[N_new] int<lower=1, upper=D> domain_new;
}
transformed data {
  array[N] int level = class_rank[y];
}
parameters {
  real<lower=0> scale; // the standard deviation of a typical score
  real<lower=0, upper=1> shared_fraction;
  real<lower=0> intercept_ratio;
  vector[V] shared_z;
  matrix[V, D] own_z;
  vector[D] own_intercept_z;
  ordered[K - 1] cutpoint_z;
}
transformed parameters {
  vector[K - 1] cutpoint = scale * cutpoint_z;
  matrix[V, D] slope = (rep_matrix(sqrt(shared_fraction) * shared_z, D) + sqrt(1 - shared_fraction) * own_z)
                       * (scale / spread);
  vector[D] shift = scale * intercept_ratio * own_intercept_z - (centre * slope)';
}
model {
  scale ~ lognormal(log(4), 0.35);
  shared_fraction ~ beta(1.5, 1);
  intercept_ratio ~ lognormal(log(0.15), 1);
  shared_z ~ std_normal();
  to_vector(own_z) ~ std_normal();
  own_intercept_z ~ std_normal();
  cutpoint_z ~ std_normal();
  for (d in 1 : D) {
    if (stop[d] >= start[d]) {
      level[start[d] : stop[d]] ~ ordered_logistic_glm(X[start[d] : stop[d]], slope[ : , d],
                                                       cutpoint - shift[d]);
    }
  }
}
generated quantities {
  // What stanal reads. The columns of proba are the classes of y, and not their ranks.
  matrix[N_new, K] proba;
  vector[N] log_lik;
  {
    vector[N_new] score_new = scores(X_new, domain_new, slope, shift);
    vector[N] score = scores(X, domain, slope, shift);
    for (n in 1 : N_new) {
      for (k in 1 : K) {
        proba[n, k] = exp(ordered_logistic_lpmf(class_rank[k] | score_new[n], cutpoint));
      }
    }
    for (n in 1 : N) {
      log_lik[n] = ordered_logistic_lpmf(level[n] | score[n], cutpoint);
    }
  }
}
