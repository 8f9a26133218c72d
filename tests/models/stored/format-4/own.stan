// It gives its own proba, from the features and from a value for each row.
data {
  int N;
  int V;
  matrix[N, V] X;
  vector[N] length;
  array[N] int y;
  int N_new;
  matrix[N_new, V] X_new;
  vector[N_new] length_new;
}
parameters {
  vector[V] slope;
  real by_length;
}
model {
  slope ~ std_normal();
  by_length ~ std_normal();
  for (n in 1 : N) {
    y[n] - 1 ~ bernoulli_logit(X[n] * slope + by_length * length[n] / 100);
  }
}
generated quantities {
  matrix[N_new, 2] proba;
  if (N_new > 0) {
    proba = inv_logit((X_new * slope + by_length * length_new / 100) * [-1, 1]);
  }
}
