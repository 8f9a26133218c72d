/**
 * Naive Bayes in which the domains share how the classes differ. It is meant for counts of words.
 * Copy it, edit it, and give it to StanClassifier or to --model.
 *
 * A class's words in a domain are a background's, each times a lognormal rate.
 */
data {
  int<lower=0> N;                        // labelled rows
  int<lower=2> K;                        // classes
  int<lower=1> V;                        // words
  int<lower=1> D;                        // domains; some have no rows
  matrix<lower=0>[N, V] X;
  array[N] int<lower=1, upper=K> y;
  array[N] int<lower=1, upper=D> domain;
  row_vector<lower=0>[V] centre;         // each word's mean count
}
transformed data {
  vector[V] usual = centre' + 0.01 * mean(centre);
  vector[V] rarity = sqrt(0.001 * sum(usual) ./ usual);  // rarer words differ more
  array[D] matrix[V, K] words = rep_array(rep_matrix(0, V, K), D);
  array[D, K] int labels = rep_array(0, D, K);
  for (n in 1 : N) {
    words[domain[n],  : , y[n]] += X[n]';
    labels[domain[n], y[n]] += 1;
  }
}
parameters {
  real<lower=0> topic_scale;             // of a domain's words, whatever the class
  real<lower=0> shared_scale;            // of a class's words, in all domains
  real<lower=0> domain_scale;            // and in one of them
  vector[V] background;                  // the log of each word's rate
  array[D] vector[V] topic_z;
  matrix[V, K] shared_z;
  array[D] matrix[V, K] own_z;
  array[D] simplex[K] prevalence;
}
transformed parameters {
  // What stanal reads: a row's logits are x * weight[d] + intercept[d].
  array[D] matrix[V, K] weight;
  array[D] vector[K] intercept = log(prevalence);
  for (d in 1 : D) {
    matrix[V, K] contrast = shared_scale * shared_z + domain_scale * own_z[d];
    for (k in 1 : K) {
      weight[d,  : , k] = log_softmax(background + rarity .* (topic_scale * topic_z[d] + contrast[ : , k]));
    }
  }
}
model {
  topic_scale ~ lognormal(log(0.5), 0.5);
  shared_scale ~ lognormal(log(0.4), 0.5);
  domain_scale ~ lognormal(log(0.1), 0.5);
  background ~ normal(log(usual), 2);
  to_vector(shared_z) ~ std_normal();

  for (d in 1 : D) {
    topic_z[d] ~ std_normal();
    to_vector(own_z[d]) ~ std_normal();
    prevalence[d] ~ dirichlet(rep_vector(2, K));
    labels[d] ~ multinomial(prevalence[d]);
    target += sum(words[d] .* weight[d]);  // the multinomial likelihood of the words
  }
}
