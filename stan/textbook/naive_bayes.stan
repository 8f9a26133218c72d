/**
 * Hierarchical naive Bayes as it is usually written, with the words already counted.
 * ../naive_bayes.stan has the same posterior.
 */
data {
  int<lower=2> K;                          // classes
  int<lower=1> D;                          // domains
  int<lower=1> V;                          // words
  array[D, K] int<lower=0> labels;         // rows of each class
  array[D, K, V] int<lower=0> counts;      // and their words

  vector<lower=0>[K] prevalence_prior;     // the estimator's arguments of these names
  vector<lower=0>[V] word_prior;
  vector<lower=0>[2] strength_prior;
  vector<lower=0>[2] kappa_prior;
}
parameters {
  simplex[K] mean_prevalence;
  real<lower=strength_prior[1]> strength;  // with which domains follow it
  array[D] simplex[K] prevalence;
  array[K] simplex[V] psi;                 // each class's words, over all domains
  vector<lower=kappa_prior[1]>[K] kappa;   // with which domains follow them
  array[D, K] simplex[V] words;
}
model {
  mean_prevalence ~ dirichlet(prevalence_prior);
  strength ~ pareto(strength_prior[1], strength_prior[2]);
  prevalence ~ dirichlet(strength * mean_prevalence);
  psi ~ dirichlet(word_prior);
  kappa ~ pareto(kappa_prior[1], kappa_prior[2]);
  for (k in 1 : K) {
    words[ : , k] ~ dirichlet(kappa[k] * psi[k]);
  }

  for (d in 1 : D) {
    labels[d] ~ multinomial(prevalence[d]);
    for (k in 1 : K) {
      counts[d, k] ~ multinomial(words[d, k]);
    }
  }
}
