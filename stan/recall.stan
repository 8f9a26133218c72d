/**
 * How many rows of a class are still unread, from where in a ranked reading its finds came.
 *
 * A row's position is the fraction of the search that comes before it. The rate of finds falls with
 * the position, at first as a power and later exponentially. That curve alone would soon reach
 * zero, but some rows of a class are unlike the rest, and the ranking hardly sees them. Those lie
 * anywhere, with a density that falls evenly to the end. The reading says little of how many they
 * are until it has gone a long way, so their prior decides how soon it can stop.
 */
data {
  int<lower=1> B;                       // stretches of the search, in each of which the rate is flat
  vector<lower=0, upper=1>[B] position; // of the middle of each
  array[B] int<lower=0> read;           // rows
  array[B] int<lower=0> found;          // those of them that have the class
  array[B] int<lower=0> unread;
  int<lower=0> known;                   // rows of the class that were found outside the search
  int<lower=0> passed;                  // rows that had their turn, and got no label

  real<lower=0> top;                    // the position up to which the power hardly acts
  vector[2] level_prior;                // mean and standard deviation of the log odds at 0.1
  vector<lower=0>[2] power_prior;       // median and log standard deviation, as are the next two
  vector<lower=0>[2] decay_prior;
  vector<lower=0>[2] unlike_prior;      // of the unlike rows, as a fraction of the others
  real<lower=0> extra_rows;             // rows added to those others, since few teach the ranking less
}
transformed data {
  vector[B] size = to_vector(read) + to_vector(unread);
  vector[B] log_position = log((position + top) / (0.1 + top));
  vector[B] density = 2 * (1 - position) / sum(size);
  vector[B] finds = to_vector(found), others = to_vector(read) - finds;
}
parameters {
  real level;
  real log_power;
  real log_decay;
  real log_unlike;
}
transformed parameters {
  vector[B] log_miss;                   // the log chance that a row lacks the class
  {
    vector[B] odds = level - exp(log_power) * log_position - exp(log_decay) * (position - 0.1);
    real unlike = exp(log_unlike) * (dot_product(size, inv_logit(odds)) + known + extra_rows);
    log_miss = log1m_inv_logit(odds) - unlike * density;
  }
}
model {
  level ~ normal(level_prior[1], level_prior[2]);
  log_power ~ normal(log(power_prior[1]), power_prior[2]);
  log_decay ~ normal(log(decay_prior[1]), decay_prior[2]);
  log_unlike ~ normal(log(unlike_prior[1]), unlike_prior[2]);
  target += dot_product(finds, log1m_exp(log_miss)) + dot_product(others, log_miss);
}
generated quantities {
  array[B] int further = binomial_rng(unread, -expm1(log_miss));
  // People pass over the hard cases, so nothing is assumed about their share.
  int among_passed = beta_binomial_rng(passed, 1, 1);
}
