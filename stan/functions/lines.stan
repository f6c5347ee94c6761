// What rats.stan, birats_indep.stan and birats_mvn.stan share.

/**
 * The prior of an SD, up to a constant. BUGS uses `family` 5, a gamma distribution on the precision
 * with the shape and rate in `args`. compute_log_sd_prior lists the other families.
 */
real sd_prior_lpdf(real sd, data int family, data array[] real args) {
  return compute_log_sd_prior([log(sd)]', {family}, {args}) - log(sd);
}

/** Return, for each of N rats, the sum over its weighings of [1, x]' * [1, x, Y]. */
array[] matrix sum_products(int N, array[] int rat, vector x, vector Y) {
  array[N] matrix[2, 3] products = rep_array(rep_matrix(0, 2, 3), N);
  for (m in 1:size(rat)) products[rat[m]] += [1, x[m]]' * [1, x[m], Y[m]];
  return products;
}

/**
 * Return each rat's intercept and slope, from coordinates z that are standard normal given the
 * other parameters. This change of variables leaves the posterior as it is. Without it, the sampler
 * fails when the rats differ little.
 *
 * @param mu, Sigma The prior mean of each rat's intercept and slope, and their prior covariance
 * @param sigma The residual SD
 * @param products From sum_products
 */
array[] vector transform_lines_jacobian(array[] vector z, array[] vector mu, matrix Sigma,
                                        real sigma, data array[] matrix products) {
  matrix[2, 2] prior_precision = invert_pair(Sigma);
  real tau = inv_square(sigma);
  array[size(z)] vector[2] line;
  for (i in 1:size(z)) {
    matrix[2, 2] precision = prior_precision + tau * products[i, :, 1:2];
    vector[2] score = prior_precision * mu[i] + tau * products[i, :, 3];
    line[i] = transform_pair_jacobian(z[i], precision, score);
  }
  return line;
}
