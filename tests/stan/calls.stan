// Calls each change of coordinates once, so that test_functions.py can check what it gives.
functions {
  #include functions/coordinates.stanfunctions
  #include functions/dirichlet.stanfunctions
  #include functions/prevalence.stanfunctions
  #include functions/chain.stanfunctions
}
data {
  vector[3] x;                             // any numbers
  vector<lower=0>[3] a;                    // any positive ones
  vector<lower=0>[3] b;
  matrix[3, 2] z;
  matrix<lower=0>[2, 3] labels;
}
generated quantities {
  real dirichlet_density = dirichlet_of_logits_lpdf(log_softmax(x) | a);
  real gamma_density = gamma_of_log_lpdf(x[1] | a[1]);
  real pareto_density = pareto_of_log_excess_lpdf(x | a[1 : 2]);
  real normal_density = normal_rows_lpdf(z | a);
  real prevalence_density = prevalence_coordinates_lpdf(x | a, b);
  real labels_density = class_counts_lpdf(labels | a);
  vector[3] z_variance = partly_centred_variance(a, b, exp(x[1]) ^ -1.4);
  matrix[3, 2] coefficients = rescaled(z, z_variance, a);
  vector[3] word_gammas = log_word_gammas(x, col(z, 1), a, b, z[1, 2]);
  vector[3] prevalence_gammas = log_prevalence_gammas(x, a);
  vector[3] weights = chain_weights(x, a, {1, 3}, z[1 : 2]);
}
