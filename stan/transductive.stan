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
  #include functions/sweep.stanfunctions
  // C++ header: functions/gibbs.hpp
}
data {
  int<lower=0, upper=1> H;                 // whether there is a hierarchy
  int<lower=2> K;                          // classes
  int<lower=1> D;                          // domains, those with most labels first
  int<lower=1> V;                          // words

  matrix<lower=0>[D, K] labels;            // labelled rows of each class
  int<lower=0> L;                          // cells (domain, class, word) of their counts
  array[L] int<lower=1, upper=D> known_domain;
  array[L] int<lower=1, upper=K> known_class;
  array[L] int<lower=1, upper=V> known_word;
  vector<lower=0>[L] known_count;

  int<lower=0> U;                          // unlabelled rows, domain after domain
  array[D + 1] int<lower=0, upper=U> rows_before;
  int<lower=0> C;                          // cells (row, word) of their counts
  array[U + 1] int<lower=0, upper=C> cells_before;
  array[C] int<lower=1, upper=V> word;
  array[C] int<lower=1> times;
  real<lower=0, upper=1> weight;           // what one such row counts for to the others

  vector<lower=0>[K] prevalence_prior;
  vector<lower=0>[V] word_prior;
  vector<lower=0>[2] strength_prior;       // Pareto: minimum and shape
  vector<lower=0>[2] kappa_prior;

  int<lower=1> S;                          // guesses at the labels, one of which starts a chain
  array[S, U] int<lower=0, upper=K> guess; // 0 throughout a domain that has none
  int<lower=1> warmup;                     // sweeps over the rows
  int<lower=1> draws;
  int<lower=1> digits;                     // labels written as one number, in base K
  int<lower=0, upper=1> use_cpp;           // whether rows are scored in C++
  int data_id;                             // handed back, to tell which data a fit is for
}
transformed data {
  int passes = 8;                            // that place one domain's rows
  int slots = (draws + digits - 1) %/% digits;

  // Word v of class k is at (k - 1) * V + v.
  array[D] vector[K * V] known = rep_array(zeros_vector(K * V), D);
  // Each domain's smoothed frequencies of words, with a mean of one. They only start the chains.
  array[D] vector[V] commonness = rep_array(rep_vector(0.5, V), D);
  for (c in 1 : L) {
    known[known_domain[c], (known_class[c] - 1) * V + known_word[c]] = known_count[c];
    commonness[known_domain[c], known_word[c]] += known_count[c];
  }
  vector[U] length;
  for (d in 1 : D) {
    for (i in rows_before[d] + 1 : rows_before[d + 1]) {
      length[i] = sum(times[cells_before[i] + 1 : cells_before[i + 1]]);
      for (j in cells_before[i] + 1 : cells_before[i + 1]) {
        commonness[d, word[j]] += times[j];
      }
    }
    real average = mean(commonness[d]);
    commonness[d] = 0.1 + 0.9 * commonness[d] / average;
  }
}
generated quantities {
  array[U, slots] int packed = rep_array(0, U, slots);
  array[H * draws] vector[K] kappa;
  array[H * draws] vector[K] class_prior;
  int data_id_drawn = data_id;
  {
    // Arguments get names here, because stanc --O1 would work one out at each of its uses.
    array[U] int y = guess[discrete_range_rng(1, S)];
    array[U] int sure = rep_array(0, U);
    array[D] vector[K * V] counts;           // of the unlabelled rows
    matrix[V, K] beta = rep_matrix(word_prior, K);  // kappa * psi
    vector[K] alpha = prevalence_prior;      // strength * mean_prevalence

    // 1. Place the rows. Long rows freeze a chain where it starts, so this is done with care,
    // one domain after another. With H, a domain starts from the words of those before it.
    vector[K * V] so_far = zeros_vector(K * V);
    for (d in 1 : H * D) {
      so_far += known[d];
    }
    for (d in 1 : D) {
      int a = rows_before[d] + 1;
      int b = rows_before[d + 1];
      array[b - a + 1] int own_y = y[a : b];
      array[b - a + 1] int own_sure = sure[a : b];
      array[b - a + 2] int cells = cells_before[a : b + 1];
      vector[b - a + 1] lengths = length[a : b];
      vector[K * V] own = words_by_class(own_y, K, V, cells, word, times);
      vector[K * V] given = H ? so_far : known[d];
      vector[K] given_tokens = (ones_row_vector(V) * to_matrix(given, V, K))';
      if (a <= b) {
        for (pass in (own_y[1] ? passes : 1) : passes) {  // a guess needs only the last
          real w = weight * starting_share(b - a + 1, pass, passes);
          vector[K] sizes = given_tokens + w * class_totals(own_y, lengths, K) + 1 + mean(lengths);
          vector[K * V] base = given + starting_smoothing(commonness[d], sizes);
          (own_y, own_sure, own) = sweep_rng(own_y, own_sure, own, base, alpha, w, 0, 0,
                                           cells, word, times, lengths, use_cpp);
        }
      }
      y[a : b] = own_y;
      counts[d] = own;
      so_far += weight * own;
    }
    if (H) {                                 // start kappa and the strength above their minima
      for (k in 1 : K) {
        vector[V] seen = word_prior + so_far[(k - 1) * V + 1 : k * V];
        beta[ : , k] = seen * (1 + kappa_prior[1] / sum(seen));
      }
      alpha *= 1 + strength_prior[1] / sum(alpha);
    }

    for (sweep in 1 : warmup + draws) {
      // 2. Draw what the domains share, given the labels.
      if (H) {
        for (k in 1 : K) {
          matrix[V, D] seen;
          for (d in 1 : D) {
            seen[ : , d] = known[d, (k - 1) * V + 1 : k * V] + weight * counts[d, (k - 1) * V + 1 : k * V];
          }
          vector[V] before = col(beta, k);
          beta[ : , k] = population_rng(seen, before, word_prior, kappa_prior);
        }
        matrix[K, D] members = labels';
        for (d in 1 : D) {
          for (i in rows_before[d] + 1 : rows_before[d + 1]) {
            members[y[i], d] += weight;
          }
        }
        alpha = population_rng(members, alpha, prevalence_prior, strength_prior);
      }

      // 3. Draw the labels, given what the domains share. Which rows are sure is settled in the
      // warm-up, since only a fixed schedule keeps the chain exact.
      for (d in 1 : D) {
        int a = rows_before[d] + 1;
        int b = rows_before[d + 1];
        int judge = sweep <= warmup;
        array[b - a + 1] int own_y = y[a : b];
        array[b - a + 1] int own_sure = sure[a : b];
        array[b - a + 2] int cells = cells_before[a : b + 1];
        vector[b - a + 1] lengths = length[a : b];
        vector[K * V] word_base = known[d] + to_vector(beta);
        vector[K] class_base = labels[d]' + alpha;
        (own_y, own_sure, counts[d]) = sweep_rng(own_y, own_sure, counts[d], word_base, class_base,
                                                 weight, sweep, judge, cells, word, times, lengths, use_cpp);
        y[a : b] = own_y;
        sure[a : b] = own_sure;
      }

      // 4. Keep the draw.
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
