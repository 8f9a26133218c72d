/**
 * The model of logistic.stan for two classes and one grouping, as a textbook would write it:
 * a weight for each feature, and another for each feature in each domain, non-centred.
 */
data {
  int<lower=1> N;
  int<lower=1> V;
  int<lower=1> D;
  int<lower=0> nonzeros;
  vector[nonzeros] values;                 // the rows, divided by their spread, as sparse rows
  array[nonzeros] int columns;
  array[nonzeros] int domain_columns;      // the same columns, in their row's domain's copy
  array[N + 1] int starts;
  vector[V] centre;
  array[N] int<lower=1, upper=D> domain;
  array[N] int<lower=0, upper=1> y;
}
parameters {
  real<lower=0> scale;
  real<lower=0, upper=1> shared_fraction;
  real<lower=0> intercept_ratio;
  vector[V] shared;
  matrix[V, D] own;
  real intercept;
  vector[D] own_intercept;
}
transformed parameters {
  real shared_scale = scale * sqrt(shared_fraction);
  real domain_scale = scale * sqrt(1 - shared_fraction);
  real domain_intercept_scale = scale * intercept_ratio;
}
model {
  vector[D] offsets = 0.5 * scale * intercept + domain_intercept_scale * own_intercept
                      - shared_scale * dot_product(centre, shared) - domain_scale * (own' * centre);
  scale ~ lognormal(log(8), 0.35);
  shared_fraction ~ beta(6, 1.5);
  intercept_ratio ~ lognormal(log(0.1), 0.75);
  shared ~ std_normal();
  to_vector(own) ~ std_normal();
  intercept ~ std_normal();
  own_intercept ~ std_normal();
  y ~ bernoulli_logit(offsets[domain]
                      + shared_scale * csr_matrix_times_vector(N, V, values, columns, starts, shared)
                      + domain_scale * csr_matrix_times_vector(N, V * D, values, domain_columns, starts, to_vector(own)));
}
