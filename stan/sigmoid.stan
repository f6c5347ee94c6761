// S-shaped growth. Each subject has an asymptote A, a rate k and a time of inflection m:
//
//   logistic   f(t) = floor + A / (1 + exp(-k (t - m)))
//   Gompertz   f(t) = floor + A exp(-exp(-k (t - m)))
//   (log A, log k, m) ~ multi_normal(its group's + its covariates' + its clusters', Sigma)
//
// Residuals lie around f or, for a logged response, around log f. They may be censored,
// heavy-tailed, correlated over time, or larger where f is. A part that a model lacks has size 0.
functions {
  #include functions/priors.stan
  #include functions/covariances.stan
  #include functions/sparse.stan
  #include functions/effects.stan
  #include functions/s_curves.stan
}
data {
  #include data/priors.stan
  #include data/sampled.stan

  // The curve
  int<lower=0, upper=1> gompertz;
  int<lower=0, upper=1> logged;
  int<lower=0> mean_entries;                    // from beta to every log A, every log k, every m
  tuple(vector[mean_entries], array[mean_entries] int, array[3 * J + 1] int) mean_map;
  int<lower=0, upper=1> floored;
  array[floored * N] int<lower=1, upper=P> row_floor;
  int<lower=0> V;                               // covariates that change, and move log A row by row
  array[V] int<lower=1, upper=P> varying_beta;
  matrix[V > 0 ? N : 0, V] varying;

  // Clusters. A column whose labels recur across groups has two levels, which share its variance.
  int<lower=0, upper=2> cluster_column_count;
  array[cluster_column_count > 0 ? 3 : 0] int<lower=1, upper=5> cluster_sd_family;
  array[cluster_column_count > 0 ? 3 : 0, 2] real cluster_sd_args;
  int<lower=0, upper=cluster_column_count> share_count;
  array[share_count, 2] real<lower=0> share_args;    // beta prior
  int<lower=0> levels;
  array[levels] int<lower=1, upper=cluster_column_count> level_column;
  array[levels] int<lower=-share_count, upper=share_count> level_share;  // negative for the rest
  array[levels] int<lower=1> clusters;
  array[levels, J] int<lower=1> member;         // among the clusters of all levels

  // Residuals
  int<lower=0, upper=N> censored;               // these rows come last, with y at the limit
  vector[censored] censored_side;               // -1 if below its limit, and 1 if above
  int<lower=0, upper=1> has_student_t;
  array[2] real<lower=0> nu_args;               // gamma prior, cut off below 2
  int<lower=0, upper=1> has_ar1;
  array[2] real<lower=0> rho_args;              // beta prior, at a lag of 1
  int<lower=0> lag_count;
  vector<lower=0>[lag_count] lag;               // the distinct times between visits
  array[has_ar1 * N] int<lower=0, upper=lag_count> row_lag;  // 0 for a subject's first row
  int<lower=0, upper=1> by_size;
  array[2] real<lower=0> size_share_args;       // beta prior
  real<lower=0> reference_size;                 // where the residual SD is sigma

  // These only set the sampler's coordinates.
  matrix[6, 6] shear;                           // unit lower triangular, for Sigma's six
  matrix[3, 3] typical_error;                   // of a subject's own estimate, at unit residual SD
  matrix[3, 3] whitener;                        // of the covariance that beta_factor assumes
  int<lower=G> D;                               // groups and fixed covariates
  array[3, D] int<lower=1, upper=P> curve_beta;
  array[levels] int<lower=1, upper=levels> outermost_first;
  array[levels, levels] real<lower=0> blur;     // of a level's estimates, by the effects of another
  matrix[sum(clusters), 3] cluster_start;
  int<lower=0> overlaps;                        // the share of a cluster that is in each outer one
  tuple(vector[overlaps], array[overlaps] int, array[sum(clusters) + 1] int) overlap;
  array[levels] int<lower=1> confounds;         // see cluster_effects
  matrix[sum(clusters), D] confounded;
  matrix[D, sum(clusters)] absorbed;            // what the coefficients make of clusters' effects
  vector<lower=1>[J] visits;
  real logit_size_share_start;
  int<lower=0, upper=J> B;                      // subjects on a ridge: see from_ridge
  array[B] int<lower=1, upper=J> on_ridge;
  array[2] vector[B] ridge_time;
  array[3] vector[B] ridge_intercept;           // its coordinates, to first order about the start
  array[3, 3] vector[B] ridge_slope;
  int<lower=0, upper=1> proposed;               // whether Metropolis may be used
}
transformed data {
  array[N] int row_sigma = subject_sigma[subject];
  int seen = N - censored;
  vector[N] is_seen = append_row(ones_vector(seen), zeros_vector(censored));
  vector[S] seen_rows = zeros_vector(S);
  vector[1 + lag_count] gap_rows = zeros_vector(1 + lag_count);
  array[N] int previous;
  array[has_ar1 * N] int row_gap;
  for (n in 1:N) {
    seen_rows[row_sigma[n]] += is_seen[n];
    if (has_ar1) row_gap[n] = row_lag[n] + 1;
    if (has_ar1) gap_rows[row_gap[n]] += 1;
    previous[n] = max(1, n - 1);
  }
}
parameters {
  vector<offset=log_sd_offset, multiplier=log_sd_multiplier>[3] sd_x;
  vector<offset=atanh_r_offset, multiplier=atanh_r_multiplier>[3] r_x;
  array[cluster_column_count] vector<offset=rep_array(log_sd_offset - 1, cluster_column_count)>[3]
    log_sd_cluster;
  vector<multiplier=2>[share_count] logit_share;
  // The data fix the SD of one step, even where sigma trades off against rho or nu.
  vector<offset=log_sigma_offset, multiplier=log_sigma_multiplier>[S] log_step_sd;
  array[has_ar1] real<multiplier=0.3> logit_rho;
  array[has_student_t] real<lower=2> nu;
  array[by_size] real<offset=logit_size_share_start, multiplier=0.3> logit_size_share;
  vector[P] beta_z;
  matrix[sum(clusters), 3] cluster_z;
  array[3] vector[J] z;
}
transformed parameters {
  vector[3] log_sd = log_sd_offset + shear[1:3, 1:3] * (sd_x - log_sd_offset);
  vector[3] atanh_r
    = atanh_r_offset + shear[4:6] * append_row(sd_x - log_sd_offset, r_x - atanh_r_offset);
  array[has_ar1] real log_rho = log_inv_logit(logit_rho);
  vector[S] log_sigma = log_step_sd;
  if (has_ar1) log_sigma -= 0.5 * log1m_exp(2 * log_rho[1]);
  if (has_student_t) log_sigma -= 1 / nu[1];
  vector[P] beta = beta_factor * beta_z;
  matrix[sum(clusters), 3] cluster_effect = rep_matrix(0, sum(clusters), 3);
  array[3] vector[J] own;
  real log_density;                             // up to a constant
  {
    matrix[3, 3] Sigma = tcrossprod(build_cholesky_factor(log_sd, atanh_r));

    matrix[3, 3] spread = Sigma + exp(2 * mean(log_sigma)) * typical_error;
    log_density = 0;

    array[levels] vector[3] sd;
    for (l in 1:levels) {
      int s = level_share[l];
      sd[l] = exp(log_sd_cluster[level_column[l]]);
      if (s != 0) sd[l] *= sqrt(inv_logit(s > 0 ? logit_share[s] : -logit_share[-s]));
    }
    for (l in outermost_first) {
      int last = sum(clusters[1:l]);
      int first = last - clusters[l] + 1;
      matrix[3, 3] noise = spread * (1.0 * clusters[l] / J);
      for (m in 1:levels) if (blur[l, m] > 0) noise = add_diag(noise, blur[l, m] * square(sd[m]));
      matrix[clusters[l], 3] left = cluster_start[first:last];
      if (l != outermost_first[1])
        for (k in 1:3) left[:, k] -= sparse_times(overlap, col(cluster_effect, k))[first:last];
      tuple(matrix[clusters[l], 3], real) found = cluster_effects(
        cluster_z[first:last], left, sd[l], noise, confounded[first:last, 1:confounds[l]]);
      cluster_effect[first:last] = found.1;
      log_density += found.2;
    }

    // Given those, the coefficients are as uncertain as subjects vary.
    matrix[3, 3] stretch = cholesky_decompose(spread) * whitener;
    for (back in 1:3) {
      int k = 4 - back;
      vector[D] moved = stretch[k, k] * beta[curve_beta[k]];
      for (m in 1:(k - 1)) moved += stretch[k, m] * beta[curve_beta[m]];
      if (levels > 0) moved -= absorbed * col(cluster_effect, k);
      beta[curve_beta[k]] = moved;
    }
    beta += beta_start;
    log_density += D * sum(log(diagonal(stretch)));
    vector[3 * J] centre = sparse_times(mean_map, beta);
    for (l in 1:levels) centre += to_vector(cluster_effect[member[l]]);

    vector[J] weight = exp(-2 * (has_student_t ? log_step_sd : log_sigma))[subject_sigma];
    if (has_ar1)  // correlated visits are worth fewer
      weight .*= 1 - 2 * inv_logit(log_rho[1]) * (1 - inv(visits));
    tuple(array[3] vector[J], real) found = subject_effects(
      z, Sigma, weight,
      score - sparse_times(coupling, append_row(beta - beta_start, to_vector(cluster_effect'))),
      information);
    array[3] vector[J] effect = found.1;
    for (k in 1:3) own[k] = segment(centre, (k - 1) * J + 1, J) + effect[k];
    if (B > 0) {
      array[3] vector[B] u = ridge_intercept;
      for (a in 1:3) for (k in 1:3) if (a == 1 || k > 1)
        u[a] += ridge_slope[a, k] .* own[k][on_ridge];
      tuple(array[3] vector[B], real) moved = from_ridge(u, ridge_time, gompertz);
      for (k in 1:3) {
        own[k, on_ridge] = moved.1[k];
        effect[k] = own[k] - segment(centre, (k - 1) * J + 1, J);
      }
      log_density += moved.2;
    }
    log_density += found.2 + effects_lpdf(effect | Sigma);
  }

  log_density += compute_log_sd_prior(log_sd, sd_family, sd_args);
  log_density += compute_lkj3_prior(atanh_r, lkj);
  log_density += compute_log_sd_prior(log_sigma, sigma_family, sigma_args);
  for (c in 1:cluster_column_count)
    log_density += compute_log_sd_prior(log_sd_cluster[c], cluster_sd_family, cluster_sd_args);
  for (s in 1:share_count) log_density += compute_logit_beta_prior(logit_share[s], share_args[s]);
  if (has_ar1) log_density += compute_logit_beta_prior(logit_rho[1], rho_args);
  if (has_student_t) log_density += compute_gamma_prior(nu[1], nu_args);
  if (by_size) log_density += compute_logit_beta_prior(logit_size_share[1], size_share_args);
  log_density -= 0.5 * dot_self(prior_rows * beta - prior_target);

  {
    // stanc stores the rows as structs of arrays, with no autodiff node for each, only while they
    // come from vectors like these, and are not indexed one by one or passed to user functions.
    vector[J] zeros = rep_vector(0 * beta[1], J);
    vector[P] beta_zeros = rep_vector(0 * beta[1], P);
    vector[J] minus_k = zeros - exp(own[2]);
    vector[J] k_m = zeros - minus_k .* own[3];
    vector[J] level = zeros + (logged || gompertz ? own[1] : exp(own[1]));
    vector[P] coefficient = beta_zeros + beta;

    vector[N] early = exp(minus_k[subject] .* time + k_m[subject]);
    vector[N] mu;
    if (gompertz) mu = level[subject] - early;
    else if (logged) mu = level[subject] - log1p(early);
    else mu = level[subject] ./ (1 + early);
    if (gompertz && !logged) mu = exp(mu);
    if (V > 0 && logged) mu += varying * coefficient[varying_beta];
    else if (V > 0) mu .*= exp(varying * coefficient[varying_beta]);
    if (floored && logged) mu = log(exp(mu) + exp(coefficient[row_floor]));
    else if (floored) mu += coefficient[row_floor];

    vector[N] residual = y - mu;
    if (S == 1) residual *= exp(-log_sigma[1]);
    else residual .*= exp(-log_sigma)[row_sigma];
    log_density -= dot_product(seen_rows, log_sigma);
    if (by_size) {
      real share = inv_logit(logit_size_share[1]);
      vector[N] variance = (1 - share) + (share / square(reference_size)) * square(mu);
      residual ./= sqrt(variance);
      log_density -= 0.5 * sum(log(head(variance, seen)));
    }
    if (has_ar1) {
      vector[1 + lag_count] carry = append_row(0, exp(log_rho[1] * lag));
      vector[1 + lag_count] log_step = 0.5 * log1m(square(carry));
      residual = (residual - carry[row_gap] .* residual[previous]) .* exp(-log_step)[row_gap];
      log_density -= dot_product(gap_rows, log_step);
    }
    for (n in (seen + 1):N) {
      real bound = -censored_side[n - seen] * sum(segment(residual, n, 1));
      log_density += has_student_t ? student_t_lcdf(bound | nu[1], 0, 1) : std_normal_lcdf(bound |);
    }
    if (censored > 0) residual = residual .* is_seen;
    if (has_student_t)
      log_density += seen * (lgamma(0.5 * nu[1] + 0.5) - lgamma(0.5 * nu[1]) - 0.5 * log(nu[1]))
                     - 0.5 * (nu[1] + 1) * sum(log1p(square(residual) / nu[1]));
    else log_density -= 0.5 * dot_self(residual);
  }
}
model {
  target += log_density;
}
generated quantities {
  // At given points, CmdStan writes this block alone.
  real log_density_copy = log_density;
  vector[3] log_sd_copy = log_sd;
  vector[3] atanh_r_copy = atanh_r;
  vector[S] log_sigma_copy = log_sigma;
  vector[P] beta_copy = beta;
  array[3 * proposed] vector[J] own_copy = own[1:(3 * proposed)];
}
