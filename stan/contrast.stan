/**
 * Naive Bayes in which each domain has its own background, and domains share
 * the contrast between classes.
 *
 *   words[d, k, v] is proportional to background[d, v] * rate[d, k, v]
 *   rate[d, k, v] = 1 + shared[k, v] + private[d, k, v]
 *
 * The two terms have mean zero and standard deviations shared_scale and domain_scale,
 * each times rarity[v]^(exponent / 2), since rarer words differ more.
 *
 * The background drops out given each word's count in each domain. What is left
 * is how that count splits between the classes. In a normal approximation to
 * the split, both terms integrate out too, and the data are an analysis of
 * variance: sums of squares, pooled over words that are about as common.
 *
 * Prevalences are as in naive_bayes.stan.
 */
functions {
  #include functions/coordinates.stanfunctions
  #include functions/dirichlet.stanfunctions
  #include functions/prevalence.stanfunctions

  /**
   * Sums of squared normals with these variances, leaving out what depends on the data alone.
   */
  real scaled_chi_squares_lpdf(vector squares, vector freedom, vector variance) {
    return -0.5 * (dot_product(freedom, log(variance)) + dot_product(squares, inv(variance)));
  }
}
data {
  int<lower=0, upper=1> H;           // with 0 there is no hierarchy, and no private term
  int<lower=2> K;                    // classes
  int<lower=0> D;                    // domains with labels
  matrix<lower=0>[D, K] labels;      // rows of each class

  int<lower=0> G;                    // groups of squares, each of mean 1 under no contrast
  vector<lower=0>[G] squares;        // their sum
  vector<lower=0>[G] freedom;        // and its degrees of freedom
  vector<lower=0>[G] shared_gain;    // what a unit of each variance adds to that mean
  vector<lower=0>[G] domain_gain;
  vector[G] log_rarity;

  vector<lower=0>[K] prevalence_prior;
  vector<lower=0>[2] strength_prior; // Pareto: minimum and shape
  vector[3] prior_mean;              // of the two log scales and the exponent's logit
  vector<lower=0>[3] prior_sd;

  // These shape the sampler's coordinates, and leave the posterior as it is.
  vector[3] centre;
  matrix[3, 3] axes;

  int data_id;                       // handed back, to tell which data a fit is for
}
parameters {
  vector[H * K] prevalence_z;
  vector[H] log_strength_excess;
  vector[3] z;
}
transformed parameters {
  vector[3] free = centre + axes * z;
  real shared_scale = exp(free[1]);
  real domain_scale = H * exp(free[2]);
  real exponent = inv_logit(free[3]);
  vector[H] strength = strength_prior[1] + exp(log_strength_excess);
  vector[H * K] mean_prevalence;
  if (H) {
    vector[K] counts = prevalence_counts(strength[1], labels, prevalence_prior);
    mean_prevalence = softmax(log_prevalence_gammas(prevalence_z, counts));
  }
}
model {
  vector[G] mean_square = 1 + exp(exponent * log_rarity)
                              .* (square(shared_scale) * shared_gain + square(domain_scale) * domain_gain);

  // The words: prior and likelihood. `free` is linear in z, so there is no Jacobian.
  free ~ normal(prior_mean, prior_sd);  // log(shared_scale), log(domain_scale), logit(exponent)
  squares ~ scaled_chi_squares(freedom, mean_square);

  // The classes: priors and likelihood.
  if (H) {
    vector[K] counts = prevalence_counts(strength[1], labels, prevalence_prior);
    log_strength_excess ~ pareto_of_log_excess(strength_prior);
    prevalence_z ~ prevalence_coordinates(counts, prevalence_prior);  // mean_prevalence ~ Dirichlet
    labels ~ class_counts(strength[1] * mean_prevalence);
  }
}
generated quantities {
  array[D] vector[K] prevalence;
  for (d in 1 : D) {
    prevalence[d] = dirichlet_rng(labels[d]' + (H ? strength[1] * mean_prevalence : prevalence_prior));
  }
  int data_id_drawn = data_id;
}
