/**
 * Hierarchical naive Bayes (Carpenter, LingPipe blog), collapsed.
 *
 *   prevalence[d] ~ Dirichlet(strength * mean_prevalence)
 *   words[d, k]   ~ Dirichlet(kappa[k] * psi[k])
 *
 * with Dirichlet priors on mean_prevalence and psi[k], and Pareto priors on
 * strength and kappa[k]. Both prevalence and words are integrated out.
 *
 * A word that no domain counts twice in class k contributes a plain power of
 * kappa[k] * psi[k, v]. All such words merge exactly into one component of
 * psi[k], so only the repeated words need a parameter each.
 *
 * With H = 0 there is no hierarchy: the priors are fixed, the posterior is
 * conjugate, and only the prevalences are drawn.
 */
functions {
  #include functions/dirichlet.stanfunctions
  #include functions/prevalence.stanfunctions
}
data {
  int<lower=0, upper=1> H;
  int<lower=2> K;                            // classes
  int<lower=0> D;                            // domains with labels
  matrix<lower=0>[D, K] labels;              // rows of each class
  matrix<lower=0>[D, K] tokens;              // and the words in them

  int<lower=0> W;                            // components of psi, class after class
  array[H * K] int<lower=1> width;           // how many each class has
  vector<lower=0>[W] singles;                // domains that count the component once
  int<lower=0> C;                            // cells (domain, class, word) that count more
  array[C] int<lower=1, upper=W> cell_component;
  vector<lower=2>[C] cell_count;

  vector<lower=0>[K] prevalence_prior;
  vector<lower=0>[W] word_prior;
  vector<lower=0>[2] strength_prior;         // Pareto: minimum and shape
  vector<lower=0>[2] kappa_prior;

  // These shape the sampler's coordinates, and leave the posterior as it is.
  vector[H * K] excess_centre;               // of log(kappa - its minimum)
  vector<lower=0>[H * K] excess_unit;
  vector[W] gamma_centre;                    // of the logs of psi's unnormalised components
  vector<lower=0>[W] gamma_unit;
  vector[W] gamma_slope;                     // how they follow kappa
  vector<lower=0>[H * K] gamma_total;        // the shape of their sum, which psi ignores

  int stamp;                                 // handed back, to tell which data a fit is for
}
transformed data {
  vector[W] repeats = zeros_vector(W);       // cells of each component
  for (c in 1 : C) {
    repeats[cell_component[c]] += 1;
  }
}
parameters {
  vector[H * K] prevalence_z;
  vector[H] log_strength_excess;
  vector[H * K] excess_z;
  vector[W] gamma_z;
}
transformed parameters {
  vector[H * K] log_excess = excess_centre + excess_unit .* excess_z;
  vector[H * K] kappa = kappa_prior[1] + exp(log_excess);
  vector[H] strength = strength_prior[1] + exp(log_strength_excess);
  vector[H * K] mean_prevalence;
  if (H) {
    vector[K] counts = prevalence_counts(strength[1], labels, prevalence_prior);
    mean_prevalence = softmax(log_prevalence_gammas(prevalence_z, counts));
  }
}
model {
  if (H) {
    vector[K] counts = prevalence_counts(strength[1], labels, prevalence_prior);
    prevalence_z ~ prevalence_coordinates(counts, prevalence_prior);
    // A Pareto prior is followed by the Jacobian of its transform.
    target += pareto_lpdf(strength | strength_prior[1], strength_prior[2]) + sum(log_strength_excess);
    target += pareto_lpdf(kappa | kappa_prior[1], kappa_prior[2]) + sum(log_excess);
    labels ~ class_counts(strength[1] * mean_prevalence);

    vector[W] log_concentration;             // log(kappa * psi)
    int last = 0;
    for (k in 1 : K) {
      int first = last + 1;
      last += width[k];
      vector[width[k]] log_gamma = gamma_centre[first : last]
                                   + gamma_unit[first : last] .* gamma_z[first : last]
                                   + gamma_slope[first : last] * tanh(excess_z[k] / 4);
      real log_total = log_sum_exp(log_gamma);
      target += dot_product(word_prior[first : last], log_gamma)
                + (gamma_total[k] - sum(word_prior[first : last])) * log_total - exp(log_total);
      target += -log_rising(rep_vector(kappa[k], D), tokens[ : , k]);
      log_concentration[first : last] = log_gamma + (log(kappa[k]) - log_total);
    }
    vector[W] concentration = exp(log_concentration);
    target += dot_product(singles, log_concentration);
    target += sum(lgamma(concentration[cell_component] + cell_count))
              - dot_product(repeats, lgamma(concentration));
  }
}
generated quantities {
  array[D] vector[K] prevalence;
  for (d in 1 : D) {
    prevalence[d] = dirichlet_rng(labels[d]' + (H ? strength[1] * mean_prevalence : prevalence_prior));
  }
  int stamp_drawn = stamp;
}
