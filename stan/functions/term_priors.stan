// The priors of the variance parameters in data/terms.stan. Each omits its additive constant.

/**
 * Return the log prior of the subjects' SDs and correlations, and of the groups' factors on the
 * SDs, as a density of `log_sd`, `atanh_r` and `log_spread`.
 */
real compute_subject_prior(vector log_sd, vector atanh_r, vector log_spread,
                           data array[] int family, data array[,] real args, data real lkj,
                           data real wishart_df, data array[,] real wishart_scale,
                           data real spread_sd) {
  real total = compute_log_sd_prior(log_sd, family, args);
  if (rows(atanh_r) == 1)
    total += compute_correlation_prior(log_sd, atanh_r[1], lkj, wishart_df, wishart_scale);
  if (rows(atanh_r) == 3) total += compute_lkj3_prior(atanh_r, lkj);
  for (x in log_spread) total -= 0.5 * square(x / spread_sd);
  return total;
}

/** Return the log prior of the clusters' `log_sd`, `atanh_r` and `logit_share`. */
real compute_cluster_prior(vector log_sd, vector atanh_r, vector logit_share,
                           data array[] int family, data array[,] real args, data vector lkj,
                           data array[,] real share_args) {
  real total = compute_log_sd_prior(log_sd, family, args);
  for (c in 1:rows(atanh_r)) total += compute_lkj2_prior(atanh_r[c], lkj[c]);
  for (s in 1:rows(logit_share)) total += compute_logit_beta_prior(logit_share[s], share_args[s]);
  return total;
}

/**
 * Return the log prior of the groups' residual SDs, as a density of `log_sigma`.
 *
 * @param family, args As for compute_log_sd_prior, for the last SDs. Any others are fixed
 * @param log_sigma_sd If positive, that prior applies to the mean of `log_sigma`, about which its
 *   elements are normal with this SD
 */
real compute_sigma_prior(vector log_sigma, data array[] int family, data array[,] real args,
                         data real log_sigma_sd) {
  if (log_sigma_sd == 0) {
    vector[size(family)] free = tail(log_sigma, size(family));
    return compute_log_sd_prior(free, family, args);
  }
  vector[1] center;
  center[1] = sum(log_sigma) / rows(log_sigma);
  real total = compute_log_sd_prior(center, family, args);
  for (x in log_sigma) total -= 0.5 * square((x - center[1]) / log_sigma_sd);
  return total;
}

/**
 * Return Huang and Wand's (2013) log prior on the visits' covariance, as a density of the
 * arguments of build_visit_cholesky.
 *
 * @param factor, log_diagonal The result and the first argument of build_visit_cholesky
 * @param args The degrees of freedom and scale of the half-t prior that each visit's SD then has
 */
real compute_visit_covariance_prior(matrix factor, vector log_diagonal, data array[] real args) {
  int T = rows(factor);
  real df = args[1];
  matrix[T, T] precision = invert_covariance(factor);
  real total = 0;
  for (t in 1:T) {
    real log_jacobian = 2 * (T + 1 - t) * log_diagonal[t];
    total += log_jacobian - (df + 2 * T) * log_diagonal[t]
             - 0.5 * (df + T) * log(df * precision[t, t] + inv_square(args[2]));
  }
  return total;
}
