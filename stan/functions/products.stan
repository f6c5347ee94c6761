// The cross-products of marginal.stan, before any random effect is integrated out.
//
// WZ is the matrix [X y Z], and W = [X y] is its first Q columns. R is the residuals' covariance
// divided by sigma^2. The first `own_count` columns of a contrast are zero, and are skipped. Any
// argument that is not described here is the variable of that name in marginal.stan.

/** Return A' A. Unlike crossprod, this accepts a matrix without rows. */
matrix sum_outer_products(matrix A) {
  if (rows(A) > 0) return crossprod(A);
  return rep_matrix(0, cols(A), cols(A));
}

/** Return WZ after a transformation that makes AR(1) residuals independent; and log det R. */
tuple(matrix, real) whiten_ar1(matrix WZ, real log_rho, data vector lag, data array[] int row_lag,
                               data array[] int first_row, data array[] int pattern_size,
                               int own_count) {
  vector[rows(lag)] correlation;
  vector[rows(lag)] log_variance;  // of a residual, given the previous one
  vector[rows(lag)] scale;
  for (i in 1:rows(lag)) {
    correlation[i] = exp(log_rho * lag[i]);
    log_variance[i] = log1m(square(correlation[i]));
    scale[i] = exp(-0.5 * log_variance[i]);
  }
  matrix[rows(WZ), cols(WZ)] whitened = WZ;
  real log_det = 0;
  for (j in 1:(size(first_row) - 1)) for (n in (first_row[j] + 1):(first_row[j + 1] - 1)) {
    int i = row_lag[n];
    for (q in (pattern_size[j] > 0 ? 1 : own_count + 1):cols(WZ))
      whitened[n, q] = scale[i] * (WZ[n, q] - correlation[i] * WZ[n - 1, q]);
    if (pattern_size[j] > 0) log_det += pattern_size[j] * log_variance[i];
  }
  return (whitened, log_det);
}

/** As whiten_ar1, for residuals with a free covariance between visits. */
tuple(matrix, real) whiten_unstructured(matrix WZ, matrix visit_cholesky, data array[] int visit,
                                        data array[] int first_row, data array[] int pattern_size,
                                        int own_count) {
  matrix[rows(visit_cholesky), rows(visit_cholesky)] transposed = visit_cholesky';
  matrix[rows(transposed), rows(transposed)] V = crossprod(transposed);
  matrix[rows(WZ), cols(WZ)] whitened = WZ;
  real log_det = 0;
  matrix[rows(V), rows(V)] factor;  // the Cholesky factor of the current pattern's R
  for (j in 1:(size(first_row) - 1)) {
    int start = first_row[j] - 1;
    for (a in 1:(first_row[j + 1] - first_row[j])) {
      if (pattern_size[j] > 0) {
        for (b in 1:a) {
          real entry = V[visit[start + a], visit[start + b]];
          for (m in 1:(b - 1)) entry -= factor[a, m] * factor[b, m];
          factor[a, b] = a == b ? sqrt(entry) : entry / factor[b, b];
        }
        log_det += 2 * pattern_size[j] * log(factor[a, a]);
      }
      for (q in (pattern_size[j] > 0 ? 1 : own_count + 1):cols(WZ)) {
        real entry = WZ[start + a, q];
        for (m in 1:(a - 1)) entry -= factor[a, m] * whitened[start + m, q];
        whitened[start + a, q] = entry / factor[a, a];
      }
    }
  }
  return (whitened, log_det);
}

/**
 * Return ZW, which stacks the subjects' Z' [W Z]; and each group's W' W.
 *
 * The part of Z' Z that integrate_level does not read is left undefined.
 */
tuple(matrix, array[] matrix) compute_products(
    matrix WZ, int Q, int G, data array[] int first_row, data array[] int subject_group,
    data array[] int pattern_size, int own_count) {
  int J = size(subject_group);
  int K = cols(WZ) - Q;
  matrix[K * J, Q + K] ZW;
  array[G] int row_count = rep_array(0, G);
  for (j in 1:J) {
    row_count[subject_group[j]] += first_row[j + 1] - first_row[j];
    for (q in (pattern_size[j] > 0 ? 1 : own_count + 1):(pattern_size[j] > 0 ? Q + K : Q)) {
      for (k in 1:K) {
        if (q > Q + 2 && k > q - Q) break;
        real total = 0;
        for (n in first_row[j]:(first_row[j + 1] - 1)) total += WZ[n, Q + k] * WZ[n, q];
        ZW[K * (j - 1) + k, q] = total;
      }
    }
  }
  array[G] matrix[Q, Q] WW;
  int start = 0;
  for (g in 1:G) {
    matrix[row_count[g], Q] W;
    for (q in 1:Q) for (n in 1:row_count[g]) W[n, q] = WZ[start + n, q];
    WW[g] = sum_outer_products(W);
    start += row_count[g];
  }
  return (ZW, WW);
}
