// Hierarchical naive Bayes as it is usually written, with the words already counted.
data {
  int<lower=2> K;
  int<lower=1> D;
  int<lower=1> V;
  array[D, K] int<lower=0> labels;
  array[D, K, V] int<lower=0> counts;
}
parameters {
  simplex[K] mean_prevalence;
  real<lower=1> strength;
  array[D] simplex[K] prevalence;
  array[K] simplex[V] psi;
  vector<lower=1>[K] kappa;
  array[D, K] simplex[V] words;
}
model {
  strength ~ pareto(1, 1.5);
  kappa ~ pareto(1, 1.5);
  prevalence ~ dirichlet(strength * mean_prevalence);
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
