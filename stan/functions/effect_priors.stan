// The priors of linear.stan's coefficients and effects. Each omits its additive constant.

/** Return the log density, up to a constant, of rows of `x` that are normal(`center`', 1). */
real compute_normal_kernel(matrix x, vector center) {
  real squares = 0;
  for (i in 1:rows(x)) for (k in 1:cols(x)) squares += square(x[i, k] - center[k]);
  return -0.5 * squares;
}

/**
 * Return the log prior of smooth curves' penalized coefficients.
 *
 * @param bend [group, coefficient], which are normal about `shared_bend`
 * @param shared_bend The bends that groups share, normal about 0. A single group has none
 * @param log_sd The log SD of `shared_bend` if there is one, and then that of `bend`
 * @param free_count For each SD, how many of its coefficients no constraint determines
 */
real compute_bend_prior(matrix bend, vector shared_bend, vector log_sd, data vector free_count) {
  vector[cols(bend)] center = rows(shared_bend) > 0 ? shared_bend : zeros_vector(cols(bend));
  return compute_normal_kernel(bend, center) * exp(-2 * log_sd[rows(log_sd)])
         - 0.5 * dot_self(shared_bend) * exp(-2 * log_sd[1]) - dot_product(free_count, log_sd);
}

/**
 * Return the log prior of effects [subject, effect] that are normal about zero.
 *
 * A subject's covariance has the Cholesky factor `Sigma_cholesky * exp(log_spread[subject])`.
 */
real compute_effect_prior(matrix effect, matrix Sigma_cholesky, vector log_spread) {
  matrix[cols(effect), rows(effect)] whitened = mdivide_left_tri_low(Sigma_cholesky, effect');
  return -0.5 * dot_product(columns_dot_self(whitened), exp(-2 * log_spread))
         - cols(effect) * sum(log_spread) - rows(effect) * sum(log(diagonal(Sigma_cholesky)));
}
