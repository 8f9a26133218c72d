/**
 * A linear-chain conditional random field as a textbook would write it, with a weight
 * for every feature and tag. ../crf.stan has the same posterior under partial pooling.
 *
 * Each domain's weights are shared ones plus its own.
 */
functions {
  /**
   * The log of the sum of exp(score) over all taggings, by the forward algorithm.
   */
  real log_partition(matrix emission, matrix transition) {
    row_vector[cols(emission)] forward = emission[1];
    for (n in 2 : rows(emission)) {
      vector[cols(emission)] before = forward';
      for (k in 1 : cols(emission)) {
        forward[k] = emission[n, k] + log_sum_exp(before + transition[ : , k]);
      }
    }
    return log_sum_exp(forward);
  }

  real tagging_lpmf(array[] int tag, matrix emission, matrix transition) {
    real score = emission[1, tag[1]];
    for (n in 2 : size(tag)) {
      score += transition[tag[n - 1], tag[n]] + emission[n, tag[n]];
    }
    return score - log_partition(emission, transition);
  }
}
data {
  int<lower=2> K;                          // tags
  int<lower=1> V;                          // features
  int<lower=1> D;                          // domains
  int<lower=1> S;                          // sentences
  int<lower=S> N;                          // their tokens
  matrix[N, V] x;
  array[N] int<lower=1, upper=K> tag;
  array[S + 1] int<lower=1> sentence_start;
  array[S] int<lower=1, upper=D> domain;

  // Added to the scores: 0 for what the tagging scheme allows, and far below for the rest.
  matrix<upper=0>[K, K] follow_penalty;
  row_vector<upper=0>[K] open_penalty;
  row_vector<upper=0>[K] close_penalty;

  real<lower=0> scale;                     // the estimator's arguments of these names
  real<lower=0, upper=1> domain_share;
}
parameters {
  matrix[V, K] shared_weight;
  matrix[K, K] shared_transition;
  array[D] matrix[V, K] own_weight;
  array[D] matrix[K, K] own_transition;
}
model {
  to_vector(shared_weight) ~ normal(0, scale * sqrt(1 - domain_share));
  to_vector(shared_transition) ~ normal(0, scale * sqrt(1 - domain_share));
  for (d in 1 : D) {
    to_vector(own_weight[d]) ~ normal(0, scale * sqrt(domain_share));
    to_vector(own_transition[d]) ~ normal(0, scale * sqrt(domain_share));
  }

  for (s in 1 : S) {
    int first = sentence_start[s];
    int last = sentence_start[s + 1] - 1;
    matrix[K, K] transition = shared_transition + own_transition[domain[s]] + follow_penalty;
    matrix[last - first + 1, K] emission = x[first : last] * (shared_weight + own_weight[domain[s]]);
    emission[1] += open_penalty;
    emission[last - first + 1] += close_penalty;
    tag[first : last] ~ tagging(emission, transition);
  }
}
