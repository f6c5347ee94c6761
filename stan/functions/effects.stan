/**
 * Subject effects b_j, from coordinates z that are nearly standard normal in the posterior.
 *
 * Each b_j is centred and scaled by what its conditional posterior would be if its likelihood
 * were Gaussian. That is the centred form where a subject's data are strong and the non-centred
 * one where they are weak. It is a change of variables, so the posterior stays exact.
 *
 * @param z One vector over subjects for each effect
 * @param weight Each subject's residual precision
 * @param score, information At unit residual SD, the approximate log likelihood of b_j is
 *   b_j' score - b_j' information b_j / 2. The scores of each effect follow those of the last
 * @return One vector over subjects for each effect; and the log Jacobian
 */
tuple(array[] vector, real) subject_effects(array[] vector z, matrix Sigma, vector weight,
                                            vector score, data array[,] vector information) {
  int K = size(z);
  int J = rows(weight);
  matrix[K, K] precision = inverse(Sigma);
  array[K, K] vector[J] L;  // Cholesky factor of each conditional precision
  array[K] vector[J] b;
  for (k in 1:K) {
    for (a in k:K) {
      vector[J] rest = precision[a, k] + information[a, k] .* weight;
      for (m in 1:(k - 1)) rest -= L[a, m] .* L[k, m];
      if (a == k) L[k, k] = sqrt(rest);
      else L[a, k] = rest ./ L[k, k];
    }
    b[k] = segment(score, (k - 1) * J + 1, J) .* weight;
    for (m in 1:(k - 1)) b[k] -= L[k, m] .* b[m];
    b[k] ./= L[k, k];
  }
  real log_jacobian = 0;
  for (back in 1:K) {
    int k = K + 1 - back;
    b[k] += z[k];
    for (m in (k + 1):K) b[k] -= L[m, k] .* b[m];
    b[k] ./= L[k, k];
    log_jacobian -= sum(log(L[k, k]));
  }
  return (b, log_jacobian);
}

/**
 * The effects of one level of clusters, in the same way, with the coefficients integrated out.
 *
 * @param z, gap [cluster, effect]: the coordinates, and an initial estimate
 * @param sd, noise The effects' prior SDs, and the covariance of that estimate's errors
 * @param confounded Orthonormal directions that coefficients can mimic, where only the prior speaks
 * @return The effects; and their log prior with the log Jacobian
 */
tuple(matrix, real) cluster_effects(matrix z, matrix gap, vector sd, matrix noise,
                                    data matrix confounded) {
  matrix[cols(z), cols(z)] information = inverse(noise);
  matrix[cols(z), cols(z)] covariance = inverse(add_diag(information, inv_square(sd)));
  matrix[cols(z), cols(z)] factor = cholesky_decompose(symmetrize_from_lower_tri(covariance));
  matrix[rows(z), cols(z)] effect = gap * (information * covariance) + z * factor';
  effect += confounded * (confounded' * (diag_post_multiply(z, sd) - effect));
  return (effect, (rows(z) - cols(confounded)) * sum(log(diagonal(factor) ./ sd))
                  - 0.5 * dot_self(to_vector(diag_post_multiply(effect, inv(sd)))));
}

/** Log density of b_j ~ multi_normal(0, Sigma), given one vector over subjects for each effect. */
real effects_lpdf(array[] vector b, matrix Sigma) {
  matrix[size(b), size(b)] precision = inverse(Sigma);
  real lp = -0.5 * rows(b[1]) * log(determinant(Sigma));
  for (k in 1:size(b)) for (m in k:size(b))
    lp -= (m == k ? 0.5 : 1.0) * precision[k, m] * dot_product(b[k], b[m]);
  return lp;
}
