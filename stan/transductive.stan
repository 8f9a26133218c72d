/**
 * Transductive naive Bayes: collapsed Gibbs sampling of the missing labels.
 *
 * The model is that of naive_bayes.stan. Each domain's words and prevalence are
 * integrated out, so a row's label depends on the others through counts alone.
 * With H = 1, kappa, psi, strength and mean_prevalence are sampled too.
 *
 * Stan has no discrete parameters, so this runs under fixed_param, and each of
 * its iterations is a whole chain, independent of the others.
 */
functions {
  #include functions/dirichlet.stanfunctions
  #include functions/gibbs.stanfunctions
}
data {
  int<lower=0, upper=1> H;
  int<lower=2> K;                            // classes
  int<lower=1> D;                            // domains, those with most labels first
  int<lower=1> V;                            // words

  matrix<lower=0>[D, K] labels;              // labelled rows of each class
  int<lower=0> L;                            // cells (domain, class, word) of their counts
  array[L] int<lower=1, upper=D> known_domain;
  array[L] int<lower=1, upper=K> known_class;
  array[L] int<lower=1, upper=V> known_word;
  vector<lower=0>[L] known_count;

  int<lower=0> U;                            // unlabelled rows, domain after domain
  array[D + 1] int<lower=0, upper=U> rows_before;
  int<lower=0> C;                            // cells (row, word) of their counts
  array[U + 1] int<lower=0, upper=C> cells_before;
  array[C] int<lower=1, upper=V> word;
  array[C] int<lower=1> times;
  real<lower=0, upper=1> unlabelled_weight;  // what one such row counts for to the others

  vector<lower=0>[K] prevalence_prior;
  vector<lower=0>[V] word_prior;
  vector<lower=0>[2] strength_prior;         // Pareto: minimum and shape
  vector<lower=0>[2] kappa_prior;

  int<lower=1> warmup;                       // sweeps over the rows
  int<lower=1> draws;
  int<lower=1> digits;                       // labels written as one number, in base K
  int stamp;                                 // handed back, to tell which data a fit is for
}
transformed data {
  int settling = 3;                          // passes over one domain before the next is placed
  int rest = 5;                              // sweeps between visits to a row whose label is sure
  real weight = ceil(unlabelled_weight * 2 ^ 20) / 2 ^ 20;  // so that sums of it are exact
  int E = D + H;                             // the hierarchy starts from an extra, empty domain

  // Word v of class k in domain d is at ((k - 1) * E + d - 1) * V + v.
  vector[K * E * V] known = zeros_vector(K * E * V);
  matrix[K, E] known_tokens = rep_matrix(0, K, E);
  for (c in 1 : L) {
    known[((known_class[c] - 1) * E + known_domain[c] - 1) * V + known_word[c]] = known_count[c];
    known_tokens[known_class[c], known_domain[c]] += known_count[c];
  }
  array[U] int domain;
  vector[U] length;
  for (d in 1 : D) {
    for (i in rows_before[d] + 1 : rows_before[d + 1]) {
      domain[i] = d;
      length[i] = sum(times[cells_before[i] + 1 : cells_before[i + 1]]);
    }
  }
}
generated quantities {
  array[U, (draws + digits - 1) %/% digits] int packed = rep_array(0, U, (draws + digits - 1) %/% digits);
  array[H * draws] vector[K] kappa;
  array[H * draws] vector[K] class_prior;    // strength * mean_prevalence
  int stamp_drawn = stamp;
  {
    vector[K * E * V] counts = known;
    matrix[K, E] tokens = known_tokens;
    matrix[K, E] members = append_col(labels', rep_matrix(0, K, H));
    vector[K * V] beta = to_vector(rep_matrix(word_prior, K));
    vector[K] beta_total = rep_vector(sum(word_prior), K);
    vector[K] alpha = prevalence_prior;
    array[U] int y = rep_array(0, U);        // 0 until the row is placed
    array[U] int sure = rep_array(0, U);

    // Passes before sweep 1 place and settle one domain after another.
    for (pass in 1 : D * settling + warmup + draws) {
      int sweep = pass - D * settling;
      int d_now = (pass - 1) %/% settling + 1;
      int placing = sweep < 1 && (pass - 1) % settling == 0;
      int first = sweep < 1 ? rows_before[d_now] + 1 : 1;
      int last = sweep < 1 ? rows_before[d_now + 1] : U;

      if (H && (placing || sweep > 0)) {
        for (k in 1 : K) {
          matrix[V, D] own = to_matrix(segment(counts, (k - 1) * E * V + 1, D * V), V, D);
          vector[V] updated = word_prior + own * ones_vector(D);
          if (sweep > 0) {
            updated = population_rng(own, segment(beta, (k - 1) * V + 1, V), word_prior, kappa_prior);
          } else {
            updated *= 1 + kappa_prior[1] / sum(updated);
          }
          beta[(k - 1) * V + 1 : k * V] = updated;
          beta_total[k] = sum(updated);
        }
        if (sweep > 0) {
          alpha = population_rng(members, alpha, prevalence_prior, strength_prior);
        } else {
          alpha = prevalence_prior * (1 + strength_prior[1] / sum(prevalence_prior));
        }
      }

      for (i in shuffled_rng(first, last)) {
        if (sweep < 1 || !sure[i] || (sweep + i) % rest == 0) {
          // A domain's rows are placed by what the domains so far have shown, and not by each
          // other: its own words would pull them all into the class that happened to come first.
          int d = H && placing ? E : domain[i];
          vector[K] logits;
          for (k in 1 : K) {
            real own = weight * (y[i] == k);
            real total = (tokens[k, d] - own * length[i]) + beta_total[k];
            logits[k] = log((members[k, d] - own) + alpha[k]) + lgamma(total) - lgamma(total + length[i])
                        + log_rising_row(counts, ((k - 1) * E + d - 1) * V, beta, (k - 1) * V, word,
                                         times, cells_before[i] + 1, cells_before[i + 1], own);
          }
          vector[K] chance = softmax(logits);
          int drawn = categorical_rng(chance);
          if (sweep <= warmup) {             // a fixed schedule afterwards keeps the chain exact
            sure[i] = drawn == y[i] && chance[drawn] > 1 - 1e-6;
          }
          if (drawn != y[i]) {
            for (k in 1 : K) {
              real change = weight * ((k == drawn) - (k == y[i]));
              if (change != 0) {
                int at = ((k - 1) * E + domain[i] - 1) * V;
                for (j in cells_before[i] + 1 : cells_before[i + 1]) {
                  counts[at + word[j]] += change * times[j];
                }
                tokens[k, domain[i]] += change * length[i];
                members[k, domain[i]] += change;
              }
            }
            y[i] = drawn;
          }
        }
      }

      if (sweep > warmup) {
        int slot = (sweep - warmup - 1) %/% digits + 1;
        for (i in 1 : U) {
          packed[i, slot] = packed[i, slot] * K + y[i] - 1;
        }
        if (H) {
          kappa[sweep - warmup] = beta_total;
          class_prior[sweep - warmup] = alpha;
        }
      }
    }
  }
}
