/**
 * Correct a classifier's probabilities by an audit sample, for the classes' shares in each domain.
 *
 * The audit labels are regressed on the classifier's logits. A row's logits are split into its
 * domain's mean and its own departure from that, which have a slope each: a classifier may rank the
 * rows of a domain well, and yet be wrong about whole domains. What that leaves of a domain is an
 * error with heavy tails, whose scale is learned. So where the classifier proves right about the
 * domains, they lend each other their audit rows, and where not, each stands on its own. A small
 * audit often shows no error where there is one, so the scale never falls below `least_error`.
 */
data {
  int<lower=0> N;                      // audit rows, sorted by domain
  int<lower=2> K;                      // classes
  int<lower=1> D;                      // domains
  int<lower=0, upper=1> multilabel;    // whether each class is a yes or no of its own
  array[D] int<lower=0> audited;       // audit rows in each domain
  array[N, K] int<lower=0, upper=1> y; // whether the row has the class
  row_vector[K] overall;               // the logits' mean over the domains
  matrix[D, K] between;                // each domain's mean, less that
  matrix[N, K] within;                 // each row's logits, less its domain's mean

  real<lower=0> tails;                 // degrees of freedom of both Student's t priors
  real<lower=0> bias_scale;            // of a class's error in all domains
  vector<lower=0>[2] slope_prior;      // its mean and standard deviation
  real<lower=0> slope_gap;             // standard deviation of the slope between domains from that
  vector<lower=0>[2] error_prior;      // median and log standard deviation of the errors' scale
  real<lower=0> class_log_sd;          // log standard deviation of a class's own scale from that
  real<lower=0> least_error;           // a scale that the errors have besides
}
transformed data {
  array[N] int label;
  for (n in 1 : N) {
    label[n] = sort_indices_desc(y[n])[1];
  }
}
parameters {
  row_vector[K] level;
  real slope;
  real<offset=slope, multiplier=slope_gap> slope_between;
  real<offset=log(error_prior[1]), multiplier=error_prior[2]> log_scale;
  vector<offset=log_scale, multiplier=class_log_sd>[K] log_class_scale;
  // With `least_error` there is no funnel for these to fall into, so they are centred.
  matrix[D, K] error;
}
transformed parameters {
  // The errors are taken from their mean, so that `level` alone says where all the domains lie.
  matrix[D, K] intercept = rep_matrix(level - rep_row_vector(1.0 / D, D) * error, D)
                           + slope_between * between + error;
}
model {
  level ~ student_t(tails, overall, bias_scale);
  slope ~ normal(slope_prior[1], slope_prior[2]);
  slope_between ~ normal(slope, slope_gap);
  log_scale ~ normal(log(error_prior[1]), error_prior[2]);
  log_class_scale ~ normal(log_scale, class_log_sd);
  for (k in 1 : K) {
    error[ : , k] ~ student_t(tails, 0, hypot(least_error, exp(log_class_scale[k])));
  }

  int last = 0;
  for (d in 1 : D) {
    int first = last + 1;
    last += audited[d];
    if (audited[d] > 0 && multilabel) {
      for (k in 1 : K) {
        y[first : last, k] ~ bernoulli_logit_glm(within[first : last, k : k], intercept[d, k], [slope]');
      }
    } else if (audited[d] > 0) {
      label[first : last] ~ categorical_logit_glm(within[first : last], intercept[d]',
                                                  diag_matrix(rep_vector(slope, K)));
    }
  }
}
