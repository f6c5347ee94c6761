// Priors that several programs share. Each omits its additive constant.

/**
 * Return the log prior of standard deviations, as a density of their logs `log_sd`.
 *
 * @param family 1 half-t(df, scale); 2 half-normal(scale); 3 exponential(rate);
 *   4 lognormal(mean, sd); 5 gamma(shape, rate) on the precision; 0 left to an inverse Wishart
 * @param args Each family's arguments
 */
real compute_log_sd_prior(vector log_sd, data array[] int family, data array[,] real args) {
  real total = sum(log_sd);
  for (k in 1:rows(log_sd)) {
    real sd = exp(log_sd[k]);
    real a = args[k, 1];
    real b = args[k, 2];
    if (family[k] == 1) total -= 0.5 * (a + 1) * log1p(square(sd / b) / a);
    else if (family[k] == 2) total -= 0.5 * square(sd / a);
    else if (family[k] == 3) total -= a * sd;
    else if (family[k] == 4) total -= 0.5 * square((log_sd[k] - a) / b) + log_sd[k];
    else if (family[k] == 5) total -= (2 * a + 1) * log_sd[k] + b / square(sd);
  }
  return total;
}

/** Return the log LKJ prior with the shape `lkj` on one correlation, as a density of its atanh. */
real compute_lkj2_prior(real atanh_r, data real lkj) {
  return -2 * lkj * log(cosh(atanh_r));
}

/** Return the log LKJ prior on three effects, as a density of their partial correlations' atanh. */
real compute_lkj3_prior(vector atanh_r, data real lkj) {
  return compute_lkj2_prior(atanh_r[1], lkj + 0.5) + compute_lkj2_prior(atanh_r[2], lkj + 0.5)
         + compute_lkj2_prior(atanh_r[3], lkj);
}

/**
 * Return the log prior that ties intercepts to slopes, as a density of their SDs and `atanh_r`.
 *
 * @param log_sd The log SDs of intercepts and of slopes
 * @param lkj The shape of an LKJ prior on the correlation, which is used if `df` is 0
 * @param df, scale An inverse-Wishart prior on the whole covariance
 */
real compute_correlation_prior(vector log_sd, real atanh_r, data real lkj, data real df,
                               data array[,] real scale) {
  if (df == 0) return compute_lkj2_prior(atanh_r, lkj);
  real trace = scale[1, 1] * exp(-2 * log_sd[1]) + scale[2, 2] * exp(-2 * log_sd[2])
               - 2 * tanh(atanh_r) * scale[1, 2] * exp(-log_sd[1] - log_sd[2]);
  return (df + 1) * (log(cosh(atanh_r)) - log_sd[1] - log_sd[2])
         - 0.5 * trace * square(cosh(atanh_r));
}

/** Return the log beta prior with the shapes `args` on a share, as a density of its logit. */
real compute_logit_beta_prior(real logit_share, data array[] real args) {
  return args[1] * log_inv_logit(logit_share) + args[2] * log1m_inv_logit(logit_share);
}

/** Return the log gamma prior with the shape and rate `args` on `x`. */
real compute_gamma_prior(real x, data array[] real args) {
  return (args[1] - 1) * log(x) - args[2] * x;
}
