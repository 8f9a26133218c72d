/**
 * A linear-chain conditional random field with normal priors.
 *
 * Each emission and transition weight is a sum of terms: one shared by all
 * sentences, and one for the sentence's domain. The terms' prior scales are
 * folded into the feature values and into `loading`, so that every weight here
 * is standard normal. Only features of the tagged sentences have a column, and
 * features that always occur together share one.
 *
 * A token may also have a dense vector from an encoder. Its products with each
 * tag's vector weights, which are sums of the same terms, add to the emissions.
 *
 * textbook/crf.stan is the same model without vectors, with a parameter for every weight.
 */
functions {
  #include functions/chain.stanfunctions

  // The model block's other branch, with a hand-written gradient.
  // C++ header: functions/chain.hpp
  real fast_log_density(vector z, data vector unit, array[] int stiff, data matrix stiff_factor,
                        data matrix loading, array[] int tag, array[] int sentence_start,
                        array[] int domain, array[] int token_start, array[] int column,
                        data vector value, data matrix token_vector, data matrix may_follow,
                        data vector may_open, data vector may_close);
}
data {
  int<lower=2> K;                              // tags
  int<lower=0> S;                              // tagged sentences
  int<lower=S> N;                              // their tokens
  int<lower=0> R;                              // columns of features
  int<lower=0> E;                              // features that are not zero, over all tokens
  int<lower=0> W;                              // dimensions of a token's vector, or 0
  int<lower=1> D;                              // domains
  int<lower=1> G;                              // terms, over all domains
  array[N] int<lower=1, upper=K> tag;
  array[S + 1] int<lower=1, upper=N + 1> sentence_start;
  array[S] int<lower=1, upper=D> domain;
  array[N + 1] int<lower=1, upper=E + 1> token_start;
  array[E] int<lower=1, upper=R> column;
  vector[E] value;
  array[W > 0 ? N : 0] vector[W] vectors;
  real<lower=0> vector_scale;                  // of a vector weight, beside a transition's
  matrix<lower=0>[G, D] loading;               // each term's scale in each domain, or 0
  matrix<lower=0, upper=1>[K, K] may_follow;
  vector<lower=0, upper=1>[K] may_open;
  vector<lower=0, upper=1>[K] may_close;

  // These shape the coordinates, and leave the posterior as it is.
  vector<lower=0>[K * (R + (K + W) * G)] unit; // roughly each weight's posterior standard deviation
  int<lower=0> M;                              // weights that the tags say most about
  array[M] int<lower=1, upper=K * (R + (K + W) * G)> stiff;
  matrix[M, M] stiff_factor;                   // roughly a root of their posterior covariance

  int<lower=0, upper=1> use_cpp;
  int data_id;                                 // handed back, to tell which data a fit is for
}
transformed data {
  matrix[W, N] token_vector;
  for (n in 1 : size(vectors)) {
    token_vector[ : , n] = vector_scale * vectors[n];
  }
}
parameters {
  vector[K * (R + (K + W) * G)] z;
}
model {
  if (!use_cpp) {
    // K emission weights for each column, then K * K transitions and W * K vector weights for
    // each term.
    int each = K * (K + W);
    vector[rows(z)] weights = chain_weights(z, unit, stiff, stiff_factor);
    matrix[each, D] by_domain = to_matrix(tail(weights, each * G), each, G) * loading;

    // Prior. The weights are linear in z, so there is no Jacobian.
    weights ~ std_normal();

    // Likelihood
    tag ~ chain(weights, by_domain, sentence_start, domain, token_start, column, value,
                token_vector, may_follow, may_open, may_close);
  } else {
    // The same density, which is what stanal runs.
    target += fast_log_density(z, unit, stiff, stiff_factor, loading, tag, sentence_start, domain,
                               token_start, column, value, token_vector, may_follow, may_open,
                               may_close);
  }
}
generated quantities {
  int data_id_drawn = data_id;
}
