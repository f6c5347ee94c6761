// The variances of marginal.stan, and the matrix M that they give each block of coefficients.

/**
 * Return each block's M = W' V^-1 W + the prior precision of its coefficients.
 *
 * @param WW Each group's W' R^-1 W, which is still to be divided by its residual `variance`
 * @param downdate The first result of integrate_levels
 * The other arguments are the variables of the same names in marginal.stan.
 */
array[] matrix build_blocks(array[] matrix WW, vector variance, array[] matrix downdate,
                            data array[] matrix fixed_prior, vector log_sd_curve,
                            array[] matrix level_precision, data array[] int level_size,
                            int nested_count, int own_count, int P, int B, int truncated_count) {
  int Q = rows(WW[1]);
  int M_size = rows(fixed_prior[1]);
  int block_count = size(fixed_prior);
  array[block_count] matrix[M_size, M_size] M = fixed_prior;
  // The shared bends and baseline follow a block's own columns in M, and have no column in W.
  array[Q] int M_index;
  for (q in 1:Q) M_index[q] = q <= own_count ? q : q + M_size - Q;
  for (g in 1:size(WW)) for (q in 1:Q) for (a in q:Q) {
    int b = min(g, block_count);
    if (WW[g, a, q] != 0) M[b, M_index[a], M_index[q]] += WW[g, a, q] / variance[g];
    if (g == b && downdate[b, a, q] != 0) M[b, M_index[a], M_index[q]] -= downdate[b, a, q];
  }

  if (B > 0) {
    int has_shared_bends = rows(log_sd_curve) == 2;
    real group_precision = exp(-2 * log_sd_curve[rows(log_sd_curve)]);
    for (b in 1:block_count) for (g in 1:(own_count %/% P)) for (j in 1:B) {
      int own = g * P - B + j;
      M[b, own, own] += group_precision;
      if (has_shared_bends) {
        M[b, own_count + j, own] -= group_precision;
        M[b, own_count + j, own_count + j] += group_precision;
      }
    }
    if (has_shared_bends)
      for (j in 1:B) M[1, own_count + j, own_count + j] += exp(-2 * log_sd_curve[1]);
  }

  // Each crossed cluster has an intercept and a slope. Only censored responses come after them.
  int start = M_size - 1 - truncated_count;
  for (l in (nested_count + 1):size(level_size)) start -= 2 * level_size[l];
  for (l in (nested_count + 1):size(level_size)) for (c in 1:level_size[l]) {
    for (k in 1:2) for (a in k:2) M[1, start + a, start + k] += level_precision[l, a, k];
    start += 2;
  }
  return M;
}

/**
 * Return each group's residual variance and its factor on the subjects' SDs, and what those add to
 * log det V. `log_sigma` and `log_spread` have one element for each group, or one for all.
 */
tuple(vector, vector, real) compute_group_scales(
    vector log_sigma, vector log_spread, int K, data array[] int row_count,
    data array[] int subject_count) {
  vector[size(row_count)] variance;
  vector[size(row_count)] spread;
  real log_det = 0;
  for (g in 1:size(row_count)) {
    real group_log_sigma = log_sigma[rows(log_sigma) > 1 ? g : 1];
    real group_log_spread = log_spread[rows(log_spread) > 1 ? g : 1];
    variance[g] = exp(2 * group_log_sigma);
    spread[g] = exp(group_log_spread);
    log_det += 2 * (row_count[g] * group_log_sigma + K * subject_count[g] * group_log_spread);
  }
  return (variance, spread, log_det);
}

/**
 * Return each level's prior precision of a cluster's intercept at time 0 and slope, and what the
 * clusters add to log det V. `factor` is the result of build_level_factors.
 */
tuple(array[] matrix, real) compute_level_precisions(array[] matrix factor, data real mean_time,
                                                     data array[] int level_size) {
  array[size(factor)] matrix[2, 2] precision;
  real log_det = 0;
  for (l in 1:size(factor)) {
    precision[l] = invert_covariance(factor[l]);
    real coupling = precision[l, 2, 1] + mean_time * precision[l, 1, 1];
    precision[l, 2, 2] += mean_time * (precision[l, 2, 1] + coupling);
    precision[l, 2, 1] = coupling;
    precision[l, 1, 2] = coupling;
    log_det += level_size[l] * compute_log_determinant(factor[l]);
  }
  return (precision, log_det);
}
