// Censored responses in marginal.stan. Each lies at a positive distance beyond its limit, and given
// those distances the model is Gaussian. They are handled in one of two ways.

/**
 * Integration, for up to a few hundred. Each distance is a coefficient with a flat prior, and these
 * are the last coefficients. By the Geweke-Hajivassiliou-Keane (GHK) method, each in turn takes a
 * quantile of its conditional normal distribution, truncated at zero.
 *
 * Return the distances, and the log density of `z` relative to the model without truncation.
 *
 * @param factor The first result of factorize_blocks
 * @param z The normal scores of those quantiles, which are nearly standard normal in the posterior
 */
tuple(vector, real) truncate_coefficients(matrix factor, vector z) {
  int count = rows(z);
  int start = rows(factor) - 1 - count;
  vector[count] distance;
  real log_density = 0;
  int i = count;
  while (i > 0) {
    int j = start + i;
    real remainder = factor[rows(factor), j];
    for (m in (i + 1):count) remainder -= factor[start + m, j] * distance[m];
    real sd = inv_sqrt(factor[j, j]);
    real probability = Phi(remainder * sd);  // that the distance is positive
    distance[i] = sd * (remainder * sd - inv_Phi(probability * Phi(z[i])));
    log_density += log(probability) - 0.5 * square(z[i]);
    i -= 1;
  }
  return (distance, log_density);
}

/**
 * Sampling, for any number. Return the distances at the coordinates `z`, and the log Jacobian.
 *
 * A softplus keeps them positive. data/marginal_coordinates.stan describes the other arguments.
 */
tuple(vector, real) constrain_distances(vector z, data vector center, data matrix band,
                                        data real scale) {
  vector[rows(z)] distance;
  real log_jacobian = 0;
  for (i in 1:rows(z)) {
    real x = center[i];
    for (k in 1:cols(band)) if (band[i, k] != 0) x += band[i, k] * z[i + 1 - k];
    distance[i] = scale * log1p_exp(x);
    log_jacobian += log_inv_logit(x);
  }
  return (distance, log_jacobian);
}

/**
 * Return the results ZW and WW of compute_products for independent residuals, after each sampled
 * response is moved from its limit by its `distance`.
 */
tuple(matrix, array[] matrix) add_distances(
    data matrix ZW, data array[] matrix WW, vector distance, data matrix WZ,
    data array[] int sampled_row, data array[] int sampled_subject, data array[] int sampled_side,
    data array[] int subject_group) {
  int Q = rows(WW[1]);
  int K = cols(ZW) - Q;
  matrix[rows(ZW), Q + K] new_ZW = ZW;
  array[size(WW)] matrix[Q, Q] new_WW = WW;
  for (i in 1:rows(distance)) {
    int n = sampled_row[i];
    int j = sampled_subject[i];
    real change = sampled_side[i] * distance[i];
    for (k in 1:K) new_ZW[K * (j - 1) + k, Q] += WZ[n, Q + k] * change;
    for (q in 1:(Q - 1)) new_WW[subject_group[j], Q, q] += WZ[n, q] * change;
    new_WW[subject_group[j], Q, Q] += (2 * WZ[n, Q] + change) * change;
  }
  return (new_ZW, new_WW);
}
