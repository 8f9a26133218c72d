/**
 * Hierarchical logistic regression as a textbook would write it: non-centred, with a
 * weight for every feature at every level. ../logistic.stan has the same posterior.
 *
 * A term is the shared model, which has one level, or a grouping, whose levels are
 * its domains. A row's logits add up its level's intercept and weights in each term.
 * Each block of features has a fraction of the weights' variance, and each hint from
 * the classes' descriptions is added with a weight.
 */
data {
  int<lower=1> N;                          // rows
  int<lower=1, upper=N> N_labelled;        // the first of them; the others are only predicted
  int<lower=2> K;                          // classes
  int<lower=1> V;                          // features
  int<lower=1> B;                          // blocks of features
  int<lower=0> H;                          // hints
  int<lower=1> T;                          // terms
  int<lower=T> L;                          // levels, over all terms
  array[N_labelled] int<lower=1, upper=K> y;
  array[T, N] int<lower=1, upper=L> level; // of each row in each term

  int<lower=0> E;                          // the features, as a sparse matrix by rows
  vector[E] value;
  array[E] int<lower=1, upper=V> column;
  array[N + 1] int<lower=1> row_start;
  array[V] int<lower=1, upper=B> block;    // of each feature
  vector[V] centre;                        // the rows' mean
  vector<lower=0>[B] rms_length;           // and their root mean square distance from it
  array[H] matrix[N, K] hint;
  vector[H] hint_mean;                     // normal prior of the hints' weights
  vector<lower=0>[H] hint_sd;

  vector<lower=0>[2] scale_prior;          // the estimator's arguments of these names
  vector<lower=0>[T] share_prior;
  real<lower=0> block_prior;
  vector<lower=0>[3] intercept_prior;
}
transformed data {
  // From K - 1 contrasts to K that sum to zero, any two a standard normal apart.
  matrix[K - 1, K] contrasts = rep_matrix(0, K - 1, K);
  for (c in 1 : K - 1) {
    contrasts[c, 1 : c + 1] = append_col(ones_row_vector(c), -c) / sqrt(2.0 * c * (c + 1));
  }
  // Each entry's place among the weights of its row's level.
  array[T, E] int place;
  for (t in 1 : T) {
    for (n in 1 : N) {
      for (e in row_start[n] : row_start[n + 1] - 1) {
        place[t, e] = V * (level[t, n] - 1) + column[e];
      }
    }
  }
}
parameters {
  real<lower=0> scale;                    // of a typical logit
  simplex[T] term_fraction;               // the terms' fractions of its variance
  simplex[B] block_fraction;              // and the blocks' fractions
  vector[H] hint_weight;
  vector<lower=0>[T - 1] intercept_ratio; // a grouping's intercept scale, over `scale`
  array[K - 1] vector[V * L] weight_z;
  array[K - 1] vector[L] intercept_z;
}
transformed parameters {
  vector[T] weight_scale = scale * sqrt(term_fraction);
  vector[T] intercept_scale = scale * append_row(intercept_prior[1], intercept_ratio);
  vector[V] unit = sqrt(block_fraction[block]) ./ rms_length[block];
  matrix[N, K - 1] contrast = rep_matrix(0, N, K - 1);
  for (c in 1 : K - 1) {
    matrix[V, L] weight = diag_pre_multiply(unit, to_matrix(weight_z[c], V, L));
    vector[L] at_centre = (centre' * weight)';
    for (t in 1 : T) {
      vector[N] products = csr_matrix_times_vector(N, V * L, value, place[t], row_start, to_vector(weight));
      contrast[ : , c] += weight_scale[t] * (products - at_centre[level[t]])
                      + intercept_scale[t] * intercept_z[c, level[t]];
    }
  }
  matrix[N, K] logits = contrast * contrasts;
  for (h in 1 : H) {
    logits += hint_weight[h] * hint[h];
  }
}
model {
  scale ~ lognormal(log(scale_prior[1]), scale_prior[2]);
  term_fraction ~ dirichlet(share_prior);
  block_fraction ~ dirichlet(rep_vector(block_prior, B));
  hint_weight ~ normal(hint_mean, hint_sd);
  intercept_ratio ~ lognormal(log(intercept_prior[2]), intercept_prior[3]);
  for (c in 1 : K - 1) {
    weight_z[c] ~ std_normal();
    intercept_z[c] ~ std_normal();
  }

  for (n in 1 : N_labelled) {
    y[n] ~ categorical_logit(logits[n]');
  }
}
generated quantities {
  matrix[N, K] proba;
  for (n in 1 : N) {
    proba[n] = softmax(logits[n]')';
  }
}
