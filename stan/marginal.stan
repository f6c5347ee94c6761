// A linear mixed model with normal residuals, whose coefficients and effects are integrated out.
//
// For subject j of group g:
//
//   y[j] ~ multi_normal(X[j] * beta + Z[j] * effect[j], sigma[g]^2 * R)
//   effect[j] ~ multi_normal(the effects of j's clusters, spread[g]^2 * Sigma)
//
// R is the identity, AR(1), or a free covariance between visits. The sampler explores only the
// variance parameters and any censored responses, and beta is drawn exactly for each of its draws.
// Time and response are standardized, and a part that a model lacks has size 0.
//
// Subjects with the same group and visits form a pattern. They arrive here as their scaled mean,
// followed by a few contrasts between them, which have the same likelihood. Clusters are reduced in
// the same way. docs/algebra.md derives the method, in these names.
functions {
  #include functions/priors.stan
  #include functions/covariances.stan
  #include functions/term_priors.stan
  #include functions/folding.stan
  #include functions/products.stan
  #include functions/levels.stan
  #include functions/blocks.stan
  #include functions/coefficients.stan
  #include functions/censoring.stan

  /**
   * Return the factors of all blocks' M, from factorize_blocks; and the sum of the log determinants
   * of V and of the bends' prior covariance. The arguments are the variables of these names below.
   */
  tuple(array[] matrix, real) factorize_model(
      vector log_sd, vector atanh_r, vector log_spread, vector log_sd_curve,
      array[] matrix level_cholesky, vector log_sigma, vector log_rho, matrix visit_cholesky,
      vector sampled_distance, data matrix WZ, data matrix independent_ZW,
      data array[] matrix independent_WW, data array[] int first_row,
      data array[] int subject_group, data array[] int group_row_count,
      data array[] int group_subject_count, data vector lag, data array[] int row_lag,
      data array[] int visit, data array[] int sampled_row, data array[] int sampled_subject,
      data array[] int sampled_side, data array[] int effect_sd, data real mean_time,
      data array[] int level_size, data array[] int pattern_size, data array[,] int block_size,
      data array[] int first_membership, data array[] int member, data array[] int cluster,
      data array[] real loading, data array[] int member_count, data array[] matrix fixed_prior,
      data vector penalized_count, int own_count, int P, int B, int truncated_count) {
    int G = size(independent_WW);
    int Q = rows(independent_WW[1]);
    int K = size(effect_sd);
    int nested_count = size(block_size) - 1;

    // 1. The variances
    vector[G] variance;
    vector[G] spread;
    real scale_log_det;
    (variance, spread, scale_log_det)
      = compute_group_scales(log_sigma, log_spread, K, group_row_count, group_subject_count);
    vector[K] effect_log_sd;
    for (k in 1:K) effect_log_sd[k] = log_sd[effect_sd[k]];
    matrix[K, K] Sigma_cholesky = build_cholesky_factor(effect_log_sd, atanh_r);
    array[size(level_size)] matrix[2, 2] level_precision;
    real level_log_det;
    (level_precision, level_log_det)
      = compute_level_precisions(level_cholesky, mean_time, level_size);
    real log_det = scale_log_det + level_log_det
                   + sum(group_subject_count) * compute_log_determinant(Sigma_cholesky);
    for (k in 1:rows(log_sd_curve)) log_det += 2 * penalized_count[k] * log_sd_curve[k];

    // 2. The cross-products through the residuals' covariance
    matrix[rows(independent_ZW), cols(WZ)] ZW;
    array[G] matrix[Q, Q] WW;
    real residual_log_det = 0;
    if (rows(log_rho) == 0 && rows(visit_cholesky) == 0) {
      (ZW, WW) = add_distances(independent_ZW, independent_WW, sampled_distance, WZ, sampled_row,
                               sampled_subject, sampled_side, subject_group);
    } else {
      matrix[rows(WZ), cols(WZ)] whitened = WZ;
      for (i in 1:size(sampled_row))
        whitened[sampled_row[i], Q] += sampled_side[i] * sampled_distance[i];
      if (rows(log_rho) > 0)
        (whitened, residual_log_det)
          = whiten_ar1(whitened, log_rho[1], lag, row_lag, first_row, pattern_size, own_count);
      else
        (whitened, residual_log_det) = whiten_unstructured(whitened, visit_cholesky, visit,
                                                           first_row, pattern_size, own_count);
      (ZW, WW)
        = compute_products(whitened, Q, G, first_row, subject_group, pattern_size, own_count);
    }

    // 3. Integration over the effects of subjects and of nested clusters
    int column_count = Q + 2 * (nested_count > 0);
    array[size(fixed_prior)] matrix[column_count, column_count] downdate;
    real effect_log_det;
    (downdate, effect_log_det) = integrate_levels(
      ZW, variance, invert_covariance(Sigma_cholesky), spread, subject_group, 1, level_precision,
      pattern_size, block_size, first_membership, member, cluster, loading, member_count,
      own_count);

    // 4. Elimination of the coefficients, which include the effects of crossed clusters
    return (factorize_blocks(build_blocks(WW, variance, downdate, fixed_prior, log_sd_curve,
                                          level_precision, level_size, nested_count, own_count, P,
                                          B, truncated_count),
                             own_count),
            log_det + residual_log_det + effect_log_det);
  }
}
data {
  #include data/priors.stan
  #include data/terms.stan

  // Measurements, sorted by group, subject and time
  int<lower=1> N;                                   // rows
  int<lower=1> J;                                   // subjects
  int<lower=3> Q;                                   // columns of W = [X y]
  matrix[N, Q - 1] X;                               // curves, covariates, crossed clusters and
                                                    // indicators of the truncated responses
  matrix[N, max(K, 2)] Z;                           // 1, time, any bends
  vector[N] y;                                      // the limit, if it is censored
  array[J + 1] int<lower=1, upper=N + 1> first_row;
  array[J] int<lower=1, upper=G> subject_group;
  array[G] int<lower=0> group_row_count;            // before any reduction
  array[G] int<lower=0> group_subject_count;

  // Correlated residuals
  int<lower=0> lag_count;
  vector<lower=0>[lag_count] lag;                   // the distinct times between visits
  array[has_ar1 * N] int<lower=0, upper=lag_count> row_lag;  // 0 for a subject's first row
  array[T > 0 ? N : 0] int<lower=1, upper=T> visit;

  // Each group is a block of coefficients. If clusters span groups, one block has all of them.
  int<lower=1, upper=G> block_count;
  int<lower=P, upper=Q - 1> own_count;              // a block's own coefficients, which lead X
  int<lower=Q> M_size;                              // Q, plus the shared bends and baseline
  array[block_count] matrix[M_size, M_size] fixed_prior;  // normal priors, as cross-products

  // The units are the subjects, followed by the clusters of each nested level in turn.
  int<lower=0, upper=L> nested_count;               // the first levels; the others are crossed
  int<lower=J> unit_count;
  array[unit_count] int<lower=0> pattern_size;      // for a pattern's mean; 0 for its contrasts
  array[1 + nested_count, block_count] int<lower=0> block_size;  // in units, at each level
  array[nested_count + 1] int<lower=1> first_membership;  // of each level's clusters
  array[first_membership[nested_count + 1] - 1] int<lower=1> member;  // among its level's units
  array[size(member)] int<lower=1> cluster;         // among the units of the level above
  array[size(member)] real loading;                 // of the cluster's W on the member's
  array[size(member)] int<lower=0> member_count;    // of the member's pattern in the cluster's

  // Censored responses are either all truncated coefficients or all sampled. See censoring.stan.
  int<lower=0> truncated_count;
  int<lower=0> sampled_count;
  array[sampled_count] int<lower=1, upper=N> sampled_row;
  array[sampled_count] int<lower=1, upper=J> sampled_subject;
  array[sampled_count] int<lower=-1, upper=1> sampled_side;  // -1 if below its limit, 1 if above

  #include data/marginal_coordinates.stan
}
transformed data {
  matrix[N, Q + cols(Z)] WZ = append_col(append_col(X, y), Z);
  // With a free covariance between visits, the first group's sigma is 1 and the others are ratios.
  int fixed_sigma_count = T > 0;
  matrix[J * cols(Z), cols(WZ)] independent_ZW;     // the products if R is the identity
  array[G] matrix[Q, Q] independent_WW;
  (independent_ZW, independent_WW)
    = compute_products(WZ, Q, G, first_row, subject_group, pattern_size, own_count);
}
parameters {
  vector<offset=sd_offset, multiplier=log_sd_multiplier>[sd_count] sd_z;
  vector<offset=atanh_r_offset, multiplier=atanh_r_multiplier>[choose(correlated_count, 2)] r_z;
  vector<multiplier=log_spread_multiplier>[spread_count - 1] log_spread_z;
  vector<offset=curve_sd_offset, multiplier=curve_sd_multiplier>[curve_sd_count] curve_sd_z;
  vector<offset=cluster_sd_offset, multiplier=cluster_sd_multiplier>[2 * cluster_column_count]
    cluster_sd_z;
  vector[cluster_column_count] cluster_r_z;
  vector<multiplier=2.0>[share_count] logit_share;
  vector<offset=log_sigma_offset, multiplier=log_sigma_multiplier>[S] log_sigma_z;
  vector<multiplier=logit_rho_multiplier>[has_ar1] logit_rho;
  vector<multiplier=cholesky_multiplier>[T] log_diagonal;
  vector<multiplier=cholesky_multiplier>[choose(T, 2)] below_diagonal;
  vector[truncated_count] truncated_z;
  vector[sampled_count] sampled_z;
}
transformed parameters {
  vector[sd_count] log_sd = fold_sds(sd_z, sd_unit);
  vector[choose(correlated_count, 2)] atanh_r = fold_correlations(r_z, sd_z, {1, 1, 2}, {2, 3, 3});
  vector[spread_count] log_spread = sum_to_zero_constrain(log_spread_z);
  vector[curve_sd_count] log_sd_curve = fold_sds(curve_sd_z, curve_sd_unit);
  vector[2 * cluster_column_count] log_sd_cluster = fold_sds(cluster_sd_z, cluster_sd_unit);
  vector[cluster_column_count] atanh_r_cluster
    = fold_correlations(cluster_r_z, cluster_sd_z, {1, 3}, {2, 4});
  array[L] matrix[2, 2] level_cholesky
    = build_level_factors(log_sd_cluster, atanh_r_cluster, logit_share, level_column, level_share);
  vector[has_ar1] log_rho;
  if (has_ar1) log_rho[1] = log_inv_logit(logit_rho[1]);
  vector[fixed_sigma_count + S] log_sigma
    = compute_log_sigma(log_sigma_z, log_rho, fixed_sigma_count);
  matrix[T, T] visit_cholesky
    = build_visit_cholesky(log_diagonal, below_diagonal, initial_cholesky);

  // The priors of the parameters, with the Jacobians of their coordinates
  vector[sampled_count] sampled_distance;
  real log_prior;
  (sampled_distance, log_prior)
    = constrain_distances(sampled_z, distance_offset, distance_band, distance_scale);
  log_prior += compute_subject_prior(log_sd, atanh_r, log_spread, sd_family, sd_args, lkj,
                                     wishart_df, wishart_scale, spread_sd)
               + compute_cluster_prior(log_sd_cluster, atanh_r_cluster, logit_share,
                                       cluster_sd_family, cluster_sd_args, cluster_lkj, share_args)
               + compute_log_sd_prior(log_sd_curve, curve_sd_family, curve_sd_args)
               + compute_sigma_prior(log_sigma, sigma_family, sigma_args, log_sigma_sd)
               + compute_fold_jacobian(sd_z) + compute_fold_jacobian(cluster_sd_z)
               + compute_fold_jacobian(curve_sd_z);
  if (has_ar1) log_prior += compute_logit_beta_prior(logit_rho[1], rho_args);
  if (T > 0)
    log_prior += compute_visit_covariance_prior(visit_cholesky, log_diagonal, visit_sd_args);
}
model {
  array[block_count] matrix[M_size, M_size] factor;
  real log_det;
  (factor, log_det) = factorize_model(
    log_sd, atanh_r, log_spread, log_sd_curve, level_cholesky, log_sigma, log_rho, visit_cholesky,
    sampled_distance, WZ, independent_ZW, independent_WW, first_row, subject_group,
    group_row_count, group_subject_count, lag, row_lag, visit, sampled_row, sampled_subject,
    sampled_side, effect_sd, mean_time, level_size, pattern_size, block_size, first_membership,
    member, cluster, loading, member_count, fixed_prior, penalized_count, own_count, P, B,
    truncated_count);
  vector[truncated_count] distance;
  real log_truncation;
  (distance, log_truncation) = truncate_coefficients(factor[1], truncated_z);
  target += log_prior - 0.5 * log_det + integrate_coefficients(factor, own_count) + log_truncation;
}
generated quantities {
  real log_density;                                 // up to a constant
  vector[(block_count - 1) * own_count + M_size - 1] beta;
  {
    array[block_count] matrix[M_size, M_size] factor;
    real log_det;
    (factor, log_det) = factorize_model(
      log_sd, atanh_r, log_spread, log_sd_curve, level_cholesky, log_sigma, log_rho, visit_cholesky,
      sampled_distance, WZ, independent_ZW, independent_WW, first_row, subject_group,
      group_row_count, group_subject_count, lag, row_lag, visit, sampled_row, sampled_subject,
      sampled_side, effect_sd, mean_time, level_size, pattern_size, block_size, first_membership,
      member, cluster, loading, member_count, fixed_prior, penalized_count, own_count, P, B,
      truncated_count);
    vector[truncated_count] distance;
    real log_truncation;
    (distance, log_truncation) = truncate_coefficients(factor[1], truncated_z);
    log_density
      = log_prior - 0.5 * log_det + integrate_coefficients(factor, own_count) + log_truncation;
    beta = coefficients_rng(factor, own_count, distance);
  }
  // For Metropolis, CmdStan writes this block alone, so it repeats the transformed parameters.
  vector[sd_count] log_sd_copy = log_sd;
  vector[choose(correlated_count, 2)] atanh_r_copy = atanh_r;
  vector[spread_count] log_spread_copy = log_spread;
  vector[curve_sd_count] log_sd_curve_copy = log_sd_curve;
  vector[2 * cluster_column_count] log_sd_cluster_copy = log_sd_cluster;
  vector[cluster_column_count] atanh_r_cluster_copy = atanh_r_cluster;
  vector[fixed_sigma_count + S] log_sigma_copy = log_sigma;
  vector[has_ar1] log_rho_copy = log_rho;
  matrix[T, T] visit_cholesky_copy = visit_cholesky;
  vector[sampled_count] sampled_distance_copy = sampled_distance;
}
