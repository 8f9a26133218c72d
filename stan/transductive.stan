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
  // C++ header: functions/gibbs.hpp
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
  real<lower=0, upper=1> weight;             // what one such row counts for to the others

  vector<lower=0>[K] prevalence_prior;
  vector<lower=0>[V] word_prior;
  vector<lower=0>[2] strength_prior;         // Pareto: minimum and shape
  vector<lower=0>[2] kappa_prior;

  int<lower=1> S;                            // guesses at the labels, one of which starts a chain
  array[S, U] int<lower=0, upper=K> guess;   // 0 throughout a domain that has none
  int<lower=1> warmup;                       // sweeps over the rows
  int<lower=1> draws;
  int<lower=1> digits;                       // labels written as one number, in base K
  int<lower=0, upper=1> fast;                // whether rows are scored in C++
  int stamp;                                 // handed back, to tell which data a fit is for
}
transformed data {
  int steps = 8;                             // passes that place one domain's rows
  int rest = 5;                              // sweeps between visits to a row whose label is sure

  // Word v of class k in domain d is at ((k - 1) * D + d - 1) * V + v.
  vector[K * D * V] known = zeros_vector(K * D * V);
  matrix[K, D] known_tokens = rep_matrix(0, K, D);
  matrix[V, D] background = rep_matrix(0.5, V, D);  // a domain's words, with a mean of one
  for (c in 1 : L) {
    known[((known_class[c] - 1) * D + known_domain[c] - 1) * V + known_word[c]] = known_count[c];
    known_tokens[known_class[c], known_domain[c]] += known_count[c];
    background[known_word[c], known_domain[c]] += known_count[c];
  }
  array[U] int domain;
  vector[U] length;
  for (d in 1 : D) {
    for (i in rows_before[d] + 1 : rows_before[d + 1]) {
      domain[i] = d;
      length[i] = sum(times[cells_before[i] + 1 : cells_before[i + 1]]);
      for (j in cells_before[i] + 1 : cells_before[i + 1]) {
        background[word[j], d] += times[j];
      }
    }
    background[ : , d] = 0.1 + 0.9 * col(background, d) / mean(col(background, d));
  }
}
generated quantities {
  array[U, (draws + digits - 1) %/% digits] int packed = rep_array(0, U, (draws + digits - 1) %/% digits);
  array[H * draws] vector[K] kappa;
  array[H * draws] vector[K] class_prior;    // strength * mean_prevalence
  int stamp_drawn = stamp;
  {
    array[U] int y = rep_array(0, U);        // 0 until the row is placed
    array[U] int start = guess[discrete_range_rng(1, S)];
    array[U] int sure = rep_array(0, U);
    vector[K * D * V] counts = zeros_vector(K * D * V);  // these three are of the unlabelled rows
    matrix[K, D] tokens = rep_matrix(0, K, D);
    matrix[K, D] members = rep_matrix(0, K, D);
    vector[K * D * V] base;                  // the prior plus the labelled rows
    matrix[K, D] base_tokens;
    matrix[V, K] beta = rep_matrix(word_prior, K);
    vector[K] alpha = prevalence_prior;
    matrix[V, K] so_far = rep_matrix(0, V, K);  // with H, the labelled and placed rows of all domains
    for (k in 1 : H * K) {
      so_far[ : , k] = to_matrix(segment(known, (k - 1) * D * V + 1, D * V), V, D) * ones_vector(D);
    }

    for (pass in 1 : D * steps + warmup + draws) {
      int sweep = pass - D * steps;
      int first = 1;
      int last = U;
      real w = weight;

      if (sweep < 1) {
        // Long rows freeze a chain where it starts, so the start is made with care, one domain
        // after another. Smoothing follows each class's size, so that no class swallows the others.
        // Without a guess, the rows' weight grows from that of 16 rows, so that the labels lead.
        int d = (pass - 1) %/% steps + 1;
        first = rows_before[d] + 1;
        last = rows_before[d + 1];
        w *= fmin(16.0 / max(last - first + 1, 1), 1) ^ ((d * steps - pass) / (steps - 1.0));
        vector[K] given = H ? (ones_row_vector(V) * so_far)' : col(known_tokens, d);
        vector[K] sizes = given + w * col(tokens, d) + 1 + sum(length[first : last]) / max(last - first + 1, 1);
        for (k in 1 : K) {
          int at = ((k - 1) * D + d - 1) * V;
          base[at + 1 : at + V] = (H ? col(so_far, k) : segment(known, at + 1, V))
                                  + sqrt(sizes[k] / mean(sizes)) * col(background, d);
          base_tokens[k, d] = sum(segment(base, at + 1, V));
        }
        if (first <= last && start[first] && y[first] && pass % steps) {
          continue;                          // a guess needs only the first pass and the last
        }
      } else if (H || sweep == 1) {
        for (k in 1 : K) {
          int at = (k - 1) * D * V;
          if (H) {
            if (sweep == 1) {
              beta[ : , k] = (word_prior + col(so_far, k)) * (1 + kappa_prior[1] / sum(word_prior + col(so_far, k)));
            }
            // These have names because stanc --O1 would work an argument out at each of its uses.
            matrix[V, D] seen = to_matrix(segment(known, at + 1, D * V) + w * segment(counts, at + 1, D * V), V, D);
            vector[V] before = col(beta, k);
            beta[ : , k] = population_rng(seen, before, word_prior, kappa_prior);
          }
          base[at + 1 : at + D * V] = segment(known, at + 1, D * V) + to_vector(rep_matrix(col(beta, k), D));
          base_tokens[k] = known_tokens[k] + sum(col(beta, k));
        }
        if (H) {
          if (sweep == 1) {
            alpha *= 1 + strength_prior[1] / sum(alpha);
          }
          matrix[K, D] seen = labels' + w * members;
          alpha = population_rng(seen, alpha, prevalence_prior, strength_prior);
        }
      }

      for (i in shuffled_rng(first, last)) {
        if (!sure[i] || (sweep + i) % rest == 0) {
          int d = domain[i];
          int from = cells_before[i] + 1;
          int to = cells_before[i + 1];
          vector[K] logits;
          for (k in 1 : K) {
            int own = y[i] == k;
            int at = ((k - 1) * D + d - 1) * V;
            real total = base_tokens[k, d] + w * (tokens[k, d] - own * length[i]);
            logits[k] = lgamma(total) - lgamma(total + length[i])
                        + (fast ? fast_log_rising_row(base, w, counts, at, word, times, from, to, own)
                           : log_rising_row(base, w, counts, at, word, times, from, to, own));
            if (sweep > 0) {
              logits[k] += log(alpha[k] + labels[d, k] + w * (members[k, d] - own));
            }
          }
          vector[K] chance = softmax(logits);
          int drawn = start[i] && !y[i] ? start[i] : categorical_rng(chance);
          if (sweep > 0 && sweep <= warmup) {  // a fixed schedule afterwards keeps the chain exact
            sure[i] = drawn == y[i] && chance[drawn] > 1 - 1e-6;
          }
          for (k in 1 : K) {
            int change = (k == drawn) - (k == y[i]);
            if (change != 0) {
              int at = ((k - 1) * D + d - 1) * V;
              for (j in from : to) {
                counts[at + word[j]] += change * times[j];
              }
              tokens[k, d] += change * length[i];
              members[k, d] += change;
            }
          }
          y[i] = drawn;
        }
      }

      if (H && sweep < 1 && pass % steps == 0) {
        for (k in 1 : K) {
          so_far[ : , k] += w * segment(counts, ((k - 1) * D + pass %/% steps - 1) * V + 1, V);
        }
      }
      if (sweep > warmup) {
        int slot = (sweep - warmup - 1) %/% digits + 1;
        for (i in 1 : U) {
          packed[i, slot] = packed[i, slot] * K + y[i] - 1;
        }
        if (H) {
          kappa[sweep - warmup] = (ones_row_vector(V) * beta)';
          class_prior[sweep - warmup] = alpha;
        }
      }
    }
  }
}
