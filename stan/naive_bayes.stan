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
 *
 * textbook/naive_bayes.stan is the same model, with nothing integrated out.
 */
functions {
  #include functions/coordinates.stanfunctions
  #include functions/dirichlet.stanfunctions
  #include functions/prevalence.stanfunctions
}
data {
  int<lower=0, upper=1> H;            // whether there is a hierarchy
  int<lower=2> K;                     // classes
  int<lower=0> D;                     // domains with labels
  matrix<lower=0>[D, K] labels;       // rows of each class
  matrix<lower=0>[D, K] tokens;       // and the words in them

  int<lower=0> W;                     // components of psi, class after class
  array[H * K] int<lower=1> width;    // how many each class has
  vector<lower=0>[W] singles;         // domains that count the component once
  int<lower=0> C;                     // cells (domain, class, word) that count more
  array[C] int<lower=1, upper=W> cell_component;
  vector<lower=2>[C] cell_count;

  vector<lower=0>[K] prevalence_prior;
  vector<lower=0>[W] word_prior;
  vector<lower=0>[2] strength_prior;  // Pareto: minimum and shape
  vector<lower=0>[2] kappa_prior;

  // These shape the sampler's coordinates, and leave the posterior as it is.
  vector[H * K] excess_centre;        // of log(kappa - its minimum)
  vector<lower=0>[H * K] excess_unit;
  vector[W] gamma_centre;             // of the logs of psi's unnormalised components
  vector<lower=0>[W] gamma_unit;
  vector[W] gamma_slope;              // how they follow kappa
  vector<lower=0>[H * K] gamma_total; // the shape of their sum, which psi ignores

  int data_id;                        // handed back, to tell which data a fit is for
}
transformed data {
  vector[W] repeats = zeros_vector(W);       // cells of each component
  for (c in 1 : C) {
    repeats[cell_component[c]] += 1;
  }
  array[H * K] int first;                    // each class's first component
  for (k in 1 : H * K) {
    first[k] = 1 + sum(width[1 : k - 1]);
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
    vector[W] log_concentration;             // log(kappa * psi)

    // Priors
    log_strength_excess ~ pareto_of_log_excess(strength_prior);
    prevalence_z ~ prevalence_coordinates(counts, prevalence_prior);  // mean_prevalence ~ Dirichlet
    log_excess ~ pareto_of_log_excess(kappa_prior);
    for (k in 1 : K) {
      int a = first[k];
      int b = first[k] + width[k] - 1;
      vector[width[k]] log_gamma = log_word_gammas(gamma_z[a : b], gamma_centre[a : b],
                                                   gamma_unit[a : b], gamma_slope[a : b], excess_z[k]);
      real log_total = log_sum_exp(log_gamma);
      vector[width[k]] log_psi = log_gamma - log_total;
      log_psi ~ dirichlet_of_logits(word_prior[a : b]);
      log_total ~ gamma_of_log(gamma_total[k]);  // auxiliary: psi does not depend on it
      log_concentration[a : b] = log_psi + log(kappa[k]);
    }

    // Likelihood
    labels ~ class_counts(strength[1] * mean_prevalence);
    cell_count ~ word_counts(cell_component, repeats, singles, tokens, log_concentration, kappa);
  }
}
generated quantities {
  array[D] vector[K] prevalence;
  for (d in 1 : D) {
    prevalence[d] = dirichlet_rng(labels[d]' + (H ? strength[1] * mean_prevalence : prevalence_prior));
  }
  int data_id_drawn = data_id;
}
