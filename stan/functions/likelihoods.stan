// The mean and the likelihoods of linear.stan. Each density omits its additive constant, and takes
// the residuals e divided by their sigma.

/**
 * Return each row's mean, `X[row] * coefficient[its group]' + Z[row] * effect[its subject]'`.
 *
 * @param XZ The columns of X, followed by those of Z
 * @param subject, subject_group Each row's subject, and each subject's group
 */
vector compute_mean(data matrix XZ, matrix coefficient, matrix effect, data array[] int subject,
                    data array[] int subject_group) {
  matrix[rows(effect), cols(XZ)] by_subject = append_col(coefficient[subject_group], effect);
  matrix[rows(XZ), cols(XZ)] by_row = by_subject[subject];
  return rows_dot_product(XZ, by_row);
}

/**
 * Return [subject, K]: the sum of each subject's clusters' effects, as multipliers of Z.
 *
 * @param mean_time The time on Z's axis at which `cluster_effect` has its intercepts
 */
matrix sum_cluster_effects(matrix cluster_effect, data array[,] int subject_cluster,
                           data real mean_time, int J, int K) {
  matrix[J, K] total = rep_matrix(0, J, K);
  for (cluster in subject_cluster) for (j in 1:J) {
    total[j, 1] += cluster_effect[cluster[j], 1] - mean_time * cluster_effect[cluster[j], 2];
    total[j, 2] += cluster_effect[cluster[j], 2];
  }
  return total;
}

/** Independent standard normal residuals. */
real normal_residuals_lpdf(vector e) {
  return -0.5 * dot_self(e);
}

/** Independent Student-t residuals, with `nu` degrees of freedom. */
real student_residuals_lpdf(vector e, real nu) {
  return rows(e) * (lgamma(0.5 * nu + 0.5) - lgamma(0.5 * nu) - 0.5 * log(nu))
         - 0.5 * (nu + 1) * sum(log1p(square(e) / nu));
}

/**
 * Standard normal residuals with the correlation rho^lag within a subject.
 *
 * @param noninitial_row, lag The rows that follow a row of the same subject, and the time since it
 */
real ar1_residuals_lpdf(vector e, real log_rho, data array[] int noninitial_row, data vector lag) {
  vector[rows(e)] innovation = e;
  real log_scale = 0;
  for (i in 1:size(noninitial_row)) {
    int n = noninitial_row[i];
    real correlation = exp(log_rho * lag[i]);
    real sd = sqrt(1 - square(correlation));
    innovation[n] = (e[n] - correlation * e[n - 1]) / sd;
    log_scale += log(sd);
  }
  return -0.5 * dot_self(innovation) - log_scale;
}

/**
 * Normal residuals with any covariance between a subject's visits.
 *
 * @param visit_cholesky The Cholesky factor of the covariance of all scheduled visits
 * @param visit, subject Each row's visit and subject. A subject's rows are consecutive
 */
real unstructured_residuals_lpdf(vector e, matrix visit_cholesky, data array[] int visit,
                                 data array[] int subject) {
  matrix[rows(visit_cholesky), rows(visit_cholesky)] V = tcrossprod(visit_cholesky);
  real total = 0;
  int first = 1;
  for (last in 1:rows(e)) {
    if (last < rows(e) && subject[last + 1] == subject[last]) continue;
    int count = last - first + 1;
    matrix[count, count] factor = cholesky_decompose(V[visit[first:last], visit[first:last]]);
    vector[count] residual = e[first:last];
    total -= 0.5 * dot_self(mdivide_left_tri_low(factor, residual)) + sum(log(diagonal(factor)));
    first = last + 1;
  }
  return total;
}

/** Whether a subject dropped out (1) or stayed (0) at each visit, given the `log_odds` of it. */
real dropout_lpdf(data vector is_dropout, vector log_odds) {
  return sum(log_inv_logit((2 * is_dropout - 1) .* log_odds));
}
