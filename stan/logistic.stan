/**
 * Hierarchical logistic regression, in the span of the labelled rows.
 *
 * A row's logits are a sum of terms: one shared by all rows, and one for each
 * grouping of the rows into domains. Each term has normal weights and a normal
 * intercept, with scales of their own:
 *
 *   logit[n] = sum over terms t of (x[n] * weights[t, level[n, t]] + intercept[t, level[n, t]])
 *
 * The features come in blocks, such as words, embeddings and the row's place in
 * the pool. Each block has a fraction of the variance of every term's weights.
 * Descriptions of the classes give hints: logits that are added with a weight each.
 *
 * A row has one class, by the softmax of its logits. With `multilabel` it has a
 * set of classes, and each logit is the log odds of one. Most classes are then
 * absent from most rows, so the log odds have a prior mean below zero.
 *
 * The labels depend on the weights only through the labelled rows' logits,
 * which are jointly normal. So the program takes a basis in which that normal
 * is diagonal whatever the scales are,
 *
 *   covariance of the logits = basis * diag(loading * scales^2) * basis',
 *
 * and samples one coefficient for each column of it, however many features
 * there are. The remaining directions of the weights keep their prior.
 *
 * textbook/logistic.stan is the same model for one class a row, with a parameter
 * for every weight. reference/logistic.stan is a shorter one to read first.
 */
functions {
  #include functions/coordinates.stanfunctions

  // The variance of each term of the weights, block after block, and then of the intercepts.
  vector term_variances(vector weight_scale, vector block_fraction, vector intercept_scale) {
    return append_row(to_vector(square(weight_scale) * block_fraction'), square(intercept_scale));
  }

  // The sum of the hints' logits, which stand side by side, each times its weight.
  matrix hinted(data matrix hints, vector weight, int K) {
    matrix[rows(hints), K] logits = rep_matrix(0, rows(hints), K);
    for (h in 1 : rows(weight)) {
      logits += weight[h] * hints[ : , (h - 1) * K + 1 : h * K];
    }
    return logits;
  }

  // The model block's other branch, with a hand-written gradient.
  // C++ header: functions/span.hpp
  array[] int in_single_precision(data matrix basis);
  real fast_log_density(matrix z, vector term_variance, real damping, vector hint_weight, real base,
                        array[] int basis, data matrix loading, data vector information,
                        data matrix hints, data matrix contrasts, data matrix y, int multilabel);
}
data {
  int<lower=0> N;                          // labelled rows
  int<lower=2> K;                          // classes
  int<lower=0, upper=1> multilabel;
  int<lower=1> T;                          // terms
  int<lower=1> B;                          // blocks of features
  int<lower=0> H;                          // hints
  int<lower=0> R;                          // columns of the basis; 0 if N is
  array[N, K] int<lower=0, upper=1> y;     // whether the row has the class
  matrix[N, R] basis;
  matrix<lower=0>[R, B * T + T] loading;   // on the weights' variances, and the intercepts'
  matrix[N, H * K] hints;                  // side by side
  matrix[K - 1 + multilabel, K] contrasts; // from contrasts to K logits

  real<lower=0> scale_median;              // lognormal prior of the total weight scale
  real<lower=0> scale_log_sd;
  vector<lower=0>[T] term_prior;           // Dirichlet prior of the terms' fractions of its square
  vector<lower=0>[B] block_prior;          // and of the blocks' fractions
  real base_logit;                         // the log odds' prior mean, over the total scale
  vector[H] hint_mean;                     // normal prior of the hints' weights
  vector<lower=0>[H] hint_sd;
  real<lower=0> intercept_ratio;           // the first term's intercept scale, over the total
  real<lower=0> domain_ratio_median;       // lognormal prior of that ratio in the other terms
  real<lower=0> domain_ratio_log_sd;

  // These shape the sampler's coordinates, and leave the posterior as it is.
  vector<lower=0>[R] information;          // what the labels say of a coefficient; 0: little
  real<lower=0, upper=1> saturation;       // how fast that falls as the total scale grows
  vector<lower=0>[4] unit;                 // units of the four kinds of scale parameter
  vector<lower=0>[H] hint_unit;            // and of the hints' weights

  int<lower=0, upper=1> use_cpp;           // whether to take the density from the C++ header
  int<lower=0, upper=1> generate;          // whether to generate proba and log_lik
  int data_id;                             // handed back, to tell which data a fit is for
}
transformed data {
  array[size(in_single_precision(basis))] int single_basis = in_single_precision(basis);
  matrix[N, K] has_class = N > 0 ? to_matrix(y) : rep_matrix(0, 0, K);
  int C = rows(contrasts);
  array[N] int label;
  for (n in 1 : N) {
    label[n] = sort_indices_desc(y[n])[1];
  }
}
parameters {
  real<offset=log(scale_median), multiplier=unit[1]> log_scale;
  vector<multiplier=unit[2]>[T - 1] term_logit;
  vector<offset=log(domain_ratio_median), multiplier=unit[3]>[T - 1] log_domain_ratio;
  vector<multiplier=unit[4]>[B - 1] block_logit;
  vector<offset=hint_mean, multiplier=hint_unit>[H] hint_weight;
  matrix[R, C] z;
}
transformed parameters {
  vector[T] log_term_fraction = log_softmax(append_row(0, term_logit));
  vector[B] block_fraction = softmax(append_row(0, block_logit));
  vector[T] weight_scale = exp(log_scale + log_term_fraction / 2);
  vector[T] intercept_scale = exp(log_scale + append_row(log(intercept_ratio), log_domain_ratio));
}
model {
  vector[B * T + T] term_variance = term_variances(weight_scale, block_fraction, intercept_scale);
  real damping = (exp(log_scale) / scale_median) ^ (-2 * saturation);
  real base = base_logit * exp(log_scale);

  // Priors
  log_scale ~ normal(log(scale_median), scale_log_sd);
  log_term_fraction ~ dirichlet_of_logits(term_prior);
  log(block_fraction) ~ dirichlet_of_logits(block_prior);
  hint_weight ~ normal(hint_mean, hint_sd);
  log_domain_ratio ~ normal(log(domain_ratio_median), domain_ratio_log_sd);

  if (use_cpp && N > 0) {
    // The same density as the branch below. It is what stanal runs.
    target += fast_log_density(z, term_variance, damping, hint_weight, base, single_basis,
                               loading, information, hints, contrasts, has_class, multilabel);
  } else if (N > 0) {
    vector[R] variance = loading * term_variance;
    vector[R] z_variance = partly_centred_variance(variance, information, damping);
    z ~ normal_rows(z_variance);  // so coefficient[r] ~ normal(0, sqrt(variance[r]))

    // Likelihood
    matrix[R, C] coefficient = rescaled(z, z_variance, variance);
    matrix[N, K] logits = base + hinted(hints, hint_weight, K) + basis * coefficient * contrasts;
    for (n in 1 : N) {
      if (multilabel) {
        y[n] ~ bernoulli_logit(logits[n]);
      } else {
        label[n] ~ categorical_logit(logits[n]');
      }
    }
  }
}
generated quantities {
  // The labelled rows' class probabilities. stanal works out the same for any row, in NumPy.
  matrix[N * generate, K] proba;
  vector[N * generate] log_lik;
  if (generate && N > 0) {
    vector[R] variance = loading * term_variances(weight_scale, block_fraction, intercept_scale);
    vector[R] z_variance = partly_centred_variance(variance, information,
                                                   (exp(log_scale) / scale_median) ^ (-2 * saturation));
    matrix[N, K] logits = base_logit * exp(log_scale) + hinted(hints, hint_weight, K)
                          + basis * rescaled(z, z_variance, variance) * contrasts;
    for (n in 1 : N) {
      proba[n] = multilabel ? inv_logit(logits[n]) : softmax(logits[n]')';
      log_lik[n] = multilabel ? bernoulli_logit_lpmf(y[n] | logits[n])
                              : categorical_logit_lpmf(label[n] | logits[n]');
    }
  }
  int data_id_drawn = data_id;
}
