// Hierarchical naive Bayes with every labelling of a few rows written out, and summed over.
data {
  int K;
  int D;
  int V;
  int S;                                     // labellings
  array[S, D, K] int labels;                 // under each, the rows of each domain and class
  array[S, D, K, V] int words;               // and their words
  real word_prior;
  vector[2] pareto;
}
parameters {
  simplex[K] mean_prevalence;
  real<lower=pareto[1]> strength;
  array[K] simplex[V] psi;
  vector<lower=pareto[1]>[K] kappa;
}
transformed parameters {
  vector[S] log_joint = zeros_vector(S);
  for (s in 1 : S) {
    for (d in 1 : D) {
      // The rows and their words come in a given order, so the multinomial coefficients go.
      log_joint[s] += dirichlet_multinomial_lpmf(labels[s, d] | strength * mean_prevalence)
                      - multinomial_lpmf(labels[s, d] | uniform_simplex(K));
      for (k in 1 : K) {
        log_joint[s] += dirichlet_multinomial_lpmf(words[s, d, k] | kappa[k] * psi[k])
                        - multinomial_lpmf(words[s, d, k] | uniform_simplex(V));
      }
    }
  }
}
model {
  strength ~ pareto(pareto[1], pareto[2]);
  kappa ~ pareto(pareto[1], pareto[2]);
  psi ~ dirichlet(rep_vector(word_prior, V));
  target += log_sum_exp(log_joint);
}
generated quantities {
  vector[S] chance = softmax(log_joint);
}
