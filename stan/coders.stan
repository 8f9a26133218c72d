/**
 * Coders who err: Dawid and Skene's (1979) model, pooled across coders, with a prior for each item.
 *
 * For an item of class k, the log odds that a coder answers l in place of k are normal around
 *
 *     -skill[coder] * (1 + distance[k, l]) + lean[coder, l] - lean[coder, k]
 *
 * `distance` is what the coders have in common: which classes are easy, and which are taken for
 * each other. It counts by the coder's skill, so one with no skill answers by their `lean` alone,
 * whatever the class. Skills have heavy tails, so that one such coder is not pulled to the rest.
 *
 * An item's prior is a classifier's prediction, as far as that earns `trust`, and for the rest the
 * classes' prevalence. The true classes are summed out.
 *
 * With many classes the table of confusions would be too large, so it is left out. Each coder then
 * errs evenly, and the classes for which an item has no vote are one candidate between them.
 */
data {
  int<lower=2> K;                  // classes
  int<lower=1> J;                  // coders
  int<lower=0> I;                  // items
  int<lower=0, upper=1> confusions;
  int<lower=0, upper=1> classified; // whether there is a classifier
  int<lower=2> C;                  // candidates for an item's class: with `confusions`, the classes
  matrix<lower=0>[I, C] predicted; // the classifier's probabilities
  matrix<lower=0>[I, C] sizes;     // how many classes each candidate is
  matrix<lower=0, upper=1>[I, C] allowed; // by a review of the item

  // Compressed sparse rows, one for each of to_vector(predicted), that sum the votes' `chances`.
  int<lower=0> entries;
  array[entries] int<lower=1> columns;
  array[I * C + 1] int<lower=1> starts;

  // How far each coder's skill and log odds are centred, which changes only the coordinates. The
  // best is as far as their votes decide them (Gorinova, Moore and Hoffman, 2020).
  vector<lower=0, upper=1>[J] skill_centring;
  vector<lower=0, upper=1>[J] odds_centring;

  vector[2] skill_prior;           // mean and standard deviation of the typical coder's skill
  real<lower=0> tails;             // degrees of freedom of the skills about that
  vector<lower=0>[2] spread_prior; // median and log standard deviation of their scale
  real<lower=0> least_spread;      // a scale that they have besides
  real<lower=0> distance_sd;
  real<lower=0> lean_sd;
  real<lower=0> odds_sd;
  vector<lower=0>[2] trust_prior;  // of a beta distribution
}
transformed data {
  int F = confusions ? K : 0;
  int P = F * (F - 1);             // pairs of a class and a wrong answer
  matrix[F, P] of_class = rep_matrix(0, F, P);
  matrix[F, P] of_answer = of_class;
  for (p in 1 : P) {
    int k = (p - 1) %/% (K - 1) + 1;
    int l = (p - 1) % (K - 1) + 1;
    of_class[k, p] = 1;
    of_answer[l + (l >= k), p] = 1;
  }
  matrix[F, P] leaning = of_answer - of_class;
  vector[entries] ones = ones_vector(entries);
  matrix[I, C] trusted = allowed .* predicted;
  matrix[I, C] even = allowed .* sizes;
}
parameters {
  real<offset=skill_prior[1], multiplier=skill_prior[2]> typical_skill;
  real<offset=log(spread_prior[1]), multiplier=spread_prior[2]> log_spread;
  vector[J] raw_skill;
  row_vector<multiplier=distance_sd>[P] distance;
  matrix<multiplier=lean_sd>[J, F] lean;
  matrix<multiplier=odds_sd>[J, P] raw_odds;
  simplex[max(F, 1)] prevalence;
  real<lower=0, upper=1> trust;
}
transformed parameters {
  real spread = hypot(least_spread, exp(log_spread));
  vector[J] skill = typical_skill
                    + exp((1 - skill_centring) * log(spread))
                      .* (raw_skill - skill_centring * (typical_skill - skill_prior[1]));
  // Log probabilities by coder: of the right answer to each class, and then of each pair's wrong
  // one. Without `confusions` there is one of each.
  matrix[J, confusions ? K + P : 2] chances;
  real log_odds_density = 0;
  if (confusions) {
    matrix[J, P] expected = skill_prior[1] - skill * (1 + distance - mean(distance)) + lean * leaning;
    matrix[J, P] centre = diag_pre_multiply(odds_centring, expected);
    matrix[J, P] odds = expected - centre + raw_odds - skill_prior[1];
    matrix[J, K] right = -log1p(exp(odds) * of_class');
    chances = append_col(right, odds + right * of_class);
    log_odds_density = normal_lpdf(to_vector(raw_odds - centre) | 0, odds_sd);
  } else {
    vector[J] wrong = -log(exp(skill) + K - 1);
    chances = append_col(skill + wrong, wrong);
  }
}
model {
  typical_skill ~ normal(skill_prior[1], skill_prior[2]);
  log_spread ~ normal(log(spread_prior[1]), spread_prior[2]);
  raw_skill ~ student_t(tails, skill_centring * (typical_skill - skill_prior[1]),
                        exp(skill_centring * log(spread)));
  distance ~ normal(0, distance_sd);
  to_vector(lean) ~ normal(0, lean_sd);
  target += log_odds_density;
  trust ~ beta(trust_prior[1], trust_prior[2]);

  real weight = classified * trust;
  vector[C] others = (1 - weight) * (confusions ? prevalence : rep_vector(1.0 / K, C));
  vector[I * C] votes = csr_matrix_times_vector(I * C, size(chances), ones, columns, starts,
                                                to_vector(chances));
  matrix[I, C] likelihood = to_matrix(exp(votes), I, C);
  target += sum(log((likelihood .* trusted) * rep_vector(weight, C) + (likelihood .* even) * others));
}
