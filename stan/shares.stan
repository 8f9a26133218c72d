/**
 * Correct a classifier's probabilities by an audit sample, for shares and for regressions.
 *
 * The audit labels are regressed on the classifier's logits, and on the columns of a design: the
 * indicators of groups, or the terms of a formula. A row's logits are split into the part that the
 * design explains and the rest, which have a slope each: a classifier may rank the rows of a group
 * well, and yet be wrong about whole groups. What that leaves of each column is an error with heavy
 * tails, whose scale is learned for each block of columns. So where the classifier proves right
 * about the groups, they lend each other their audit rows, and where not, each stands on its own. A
 * small audit often shows no error where there is one, so no scale falls below its `least_error`.
 * Each column also tilts the slope, since a classifier may rank one group better than another.
 */
data {
  int<lower=0> N;                      // audit rows
  int<lower=2> K;                      // classes
  int<lower=0, upper=1> multilabel;    // whether each class is a yes or no of its own
  matrix<lower=0, upper=1>[N, K] y;    // whether the row has the class
  row_vector[K] overall;               // the logits' mean
  matrix[N, K] between;                // the part of the logits that the design explains, less that
  matrix[N, K] within;                 // and the rest

  int<lower=0> J;                      // columns of the design, which is in compressed sparse rows
  int<lower=0> entries;
  vector[entries] values;
  array[entries] int<lower=1, upper=J> columns;
  array[N + 1] int<lower=1> starts;
  row_vector[J] centre;                // each column's mean
  int<lower=0> B;                      // blocks of columns
  array[J] int<lower=1, upper=B> block;
  vector<lower=0>[B] least_error;      // a scale that a block's errors have besides the learned one
  // How far each column's errors are centred, which changes only the coordinates. The best is as
  // far as the audit decides them (Gorinova, Moore and Hoffman, 2020).
  vector<lower=0, upper=1>[J] centring;

  real<lower=0> tails;                 // degrees of freedom of both Student's t priors
  real<lower=0> bias_scale;            // of a class's error in all rows
  vector<lower=0>[2] slope_prior;      // its mean and standard deviation
  real<lower=0> slope_gap;             // standard deviation of the slope between groups from that
  real<lower=0> tilt_sd;               // of what a column adds to the slope
  vector<lower=0>[2] error_prior;      // median and log standard deviation of the errors' scale
  real<lower=0> class_log_sd;          // log standard deviation of a class's own scale from that
}
parameters {
  row_vector[K] level;
  real slope;
  real<offset=slope, multiplier=slope_gap> slope_between;
  vector<multiplier=tilt_sd>[J] tilt;
  vector<offset=log(error_prior[1]), multiplier=error_prior[2]>[B] log_scale;
  matrix<multiplier=class_log_sd>[B, K] log_class_factor;
  matrix[J, K] raw_error;
}
transformed parameters {
  matrix[B, K] error_scale = hypot(rep_matrix(least_error, K),
                                   exp(rep_matrix(log_scale, K) + log_class_factor));
  matrix[J, K] raw_scale = exp(diag_pre_multiply(centring, log(error_scale)[block]));
  matrix[J, K] error = raw_error .* error_scale[block] ./ raw_scale;
}
model {
  level ~ student_t(tails, overall, bias_scale);
  slope ~ normal(slope_prior[1], slope_prior[2]);
  slope_between ~ normal(slope, slope_gap);
  tilt ~ normal(0, tilt_sd);
  log_scale ~ normal(log(error_prior[1]), error_prior[2]);
  to_vector(log_class_factor) ~ normal(0, class_log_sd);
  to_vector(raw_error) ~ student_t(tails, 0, to_vector(raw_scale));

  matrix[N, K] logits = rep_matrix(level, N) + slope_between * between + slope * within;
  if (J > 0) {
    // The columns are taken from their means, so that `level` and `slope` are those of all rows.
    matrix[N, K] errors;
    for (k in 1 : K) {
      errors[ : , k] = csr_matrix_times_vector(N, J, values, columns, starts, error[ : , k])
                       - centre * error[ : , k];
    }
    vector[N] tilts = csr_matrix_times_vector(N, J, values, columns, starts, tilt) - centre * tilt;
    logits += errors + diag_pre_multiply(tilts, within);
  }
  target += sum(y .* logits);
  target += -(multilabel ? sum(log1p_exp(logits)) : sum(log(exp(logits) * ones_vector(K))));
}
