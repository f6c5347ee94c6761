// The coordinates in which marginal.stan samples an SD. The SD is |unit * sinh(z)|, which is like
// exp(z) where the data keep it well above `unit`. Where they allow zero, a chain passes smoothly
// through it, and has no long tail of ever smaller SDs to explore.

/** Return the log SDs at the coordinates `z`. */
vector fold_sds(vector z, data vector unit) {
  vector[rows(z)] log_sd;
  for (k in 1:rows(z)) log_sd[k] = log(unit[k] * abs(sinh(z[k])));
  return log_sd;
}

/** Return the log Jacobian of fold_sds. */
real compute_fold_jacobian(vector z) {
  real total = 0;
  for (x in z) total -= log(abs(tanh(x)));
  return total;
}

/**
 * Return the atanh of the correlations with the coordinates `z`. Each changes sign with the
 * coordinate of either of its SDs, which keeps the covariance a smooth function of all three.
 *
 * @param first, second For each correlation, the indices in `sd_z` of its two SDs
 */
vector fold_correlations(vector z, vector sd_z, data array[] int first, data array[] int second) {
  vector[rows(z)] atanh_r;
  for (i in 1:rows(z)) atanh_r[i] = sd_z[first[i]] * sd_z[second[i]] < 0 ? -z[i] : z[i];
  return atanh_r;
}
