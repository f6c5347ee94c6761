// Algebra for an intercept and a slope, written out because that is faster for 2 x 2 matrices.

/** Return the inverse of the symmetric 2 x 2 matrix A. */
matrix invert_pair(matrix A) {
  real scale = inv(A[1, 1] * A[2, 2] - square(A[1, 2]));
  real off_diagonal = -scale * A[1, 2];
  return [[scale * A[2, 2], off_diagonal], [off_diagonal, scale * A[1, 1]]];
}

/** Return the upper triangular S for which S * S' is the inverse of the 2 x 2 `precision`. */
matrix compute_pair_factor(matrix precision) {
  real ratio = precision[1, 2] / precision[1, 1];
  real slope_sd = inv_sqrt(precision[2, 2] - ratio * precision[1, 2]);
  return [[inv_sqrt(precision[1, 1]), -ratio * slope_sd], [0, slope_sd]];
}

/**
 * Return the intercept and slope whose standardized coordinates are z, under the normal
 * distribution with this `precision` and with the mean `precision \ score`.
 */
vector transform_pair_jacobian(vector z, matrix precision, vector score) {
  // The slope with the intercept integrated out, and then the intercept given the slope
  real ratio = precision[1, 2] / precision[1, 1];
  real slope_precision = precision[2, 2] - ratio * precision[1, 2];
  real slope = (score[2] - ratio * score[1]) / slope_precision + z[2] / sqrt(slope_precision);
  jacobian += -0.5 * log(precision[1, 1] * slope_precision);
  return [score[1] / precision[1, 1] - ratio * slope + z[1] / sqrt(precision[1, 1]), slope]';
}
