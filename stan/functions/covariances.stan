// Covariance matrices, built from their parameters. Scalar loops compile sooner than matrix
// expressions, and are as fast at these sizes.

/**
 * Return the Cholesky factor of a covariance whose leading effects are correlated.
 *
 * @param log_sd Each effect's log SD
 * @param atanh_r The atanh of the partial correlations (2, 1), (3, 1), and then (3, 2) given 1
 */
matrix build_cholesky_factor(vector log_sd, vector atanh_r) {
  matrix[rows(log_sd), rows(log_sd)] factor = rep_matrix(0, rows(log_sd), rows(log_sd));
  int correlation_count = rows(atanh_r);
  int index = 0;
  for (a in 1:rows(log_sd)) {
    factor[a, a] = exp(log_sd[a]);
    for (b in 1:min(a - 1, correlation_count - index)) {
      factor[a, b] = factor[a, a] * tanh(atanh_r[index + b]);
      factor[a, a] /= cosh(atanh_r[index + b]);
    }
    index += a - 1;
  }
  return factor;
}

/**
 * Return, for each level of clusters, the Cholesky factor of the covariance of a cluster's
 * intercept at the mean time and its slope.
 *
 * @param log_sd, atanh_r Two log SDs and one correlation for each cluster column
 * @param logit_share, level_column, level_share As in data/terms.stan
 */
array[] matrix build_level_factors(vector log_sd, vector atanh_r, vector logit_share,
                                   data array[] int level_column, data array[] int level_share) {
  array[size(level_column)] matrix[2, 2] factor;
  for (l in 1:size(level_column)) {
    int s = level_share[l];
    real log_share = s == 0 ? 0 : log_inv_logit(s > 0 ? logit_share[s] : -logit_share[-s]);
    vector[2] level_log_sd;
    for (k in 1:2) level_log_sd[k] = log_sd[2 * level_column[l] - 2 + k] + 0.5 * log_share;
    vector[1] level_atanh_r;
    level_atanh_r[1] = atanh_r[level_column[l]];
    factor[l] = build_cholesky_factor(level_log_sd, level_atanh_r);
  }
  return factor;
}

/**
 * Return the Cholesky factor of the visits' covariance, `initial_cholesky * A`.
 *
 * A is lower triangular, with the diagonal `exp(log_diagonal)`. `below_diagonal` has its other
 * elements row by row, each divided by the diagonal element of its column.
 */
matrix build_visit_cholesky(vector log_diagonal, vector below_diagonal,
                            data matrix initial_cholesky) {
  int T = rows(initial_cholesky);
  matrix[T, T] factor = rep_matrix(0, T, T);
  for (b in 1:T) {
    real diagonal_element = exp(log_diagonal[b]);
    for (a in b:T) {
      real entry = initial_cholesky[a, b];
      for (m in (b + 1):a) entry += initial_cholesky[a, m] * below_diagonal[choose(m - 1, 2) + b];
      factor[a, b] = entry * diagonal_element;
    }
  }
  return factor;
}

/** Return the inverse of the covariance whose Cholesky factor is `factor`. */
matrix invert_covariance(matrix factor) {
  matrix[rows(factor), rows(factor)] inverse_factor = rep_matrix(0, rows(factor), rows(factor));
  for (b in 1:rows(factor)) for (a in b:rows(factor)) {
    real entry = a == b;
    for (m in b:(a - 1)) if (factor[a, m] != 0) entry -= factor[a, m] * inverse_factor[m, b];
    if (entry != 0) inverse_factor[a, b] = entry / factor[a, a];
  }
  return crossprod(inverse_factor);
}

/** Return the log determinant of the covariance whose Cholesky factor is `factor`. */
real compute_log_determinant(matrix factor) {
  real total = 0;
  for (k in 1:rows(factor)) total += log(factor[k, k]);
  return 2 * total;
}

/**
 * Return each log residual SD, from the log SD `z` of an innovation, which the data determine even
 * where sigma trades off with rho. The first `fixed_count` SDs are 1, and have no element of `z`.
 *
 * @param log_rho The log correlation of AR(1) residuals at a lag of 1; empty for other residuals
 */
vector compute_log_sigma(vector z, vector log_rho, int fixed_count) {
  real change = rows(log_rho) > 0 ? -0.5 * log1m_exp(2 * log_rho[1]) : 0;
  vector[fixed_count + rows(z)] log_sigma;
  for (s in 1:rows(log_sigma)) log_sigma[s] = s > fixed_count ? z[s - fixed_count] + change : 0;
  return log_sigma;
}
