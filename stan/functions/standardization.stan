// Changes of variables for linear.stan, from coordinates z that are nearly independent standard
// normal in the posterior. Each unknown is centered and scaled by what its conditional posterior
// would be if the log likelihood were the quadratic `score * x - information * x^2 / 2`. That is
// the centered parameterization where the data are strong, and the non-centered one where they are
// weak. A poor approximation slows the sampler, but the Jacobians keep the posterior exact.

/**
 * Return the log SDs of the subjects' effects. The closer intercepts and slopes are to a perfect
 * correlation, the more precisely the data determine the ratio of their SDs.
 *
 * @param center An initial estimate of the log SDs, about which `z` varies
 * @param reliability The product of the reliabilities of a subject's intercept and slope
 */
vector transform_sds_jacobian(vector z, vector atanh_r, data vector center, data real reliability) {
  vector[rows(z)] log_sd = z;
  if (rows(atanh_r) > 0) {
    real explained = reliability * square(tanh(atanh_r[1]));  // a fraction of variance
    log_sd[2] = center[2] + explained * (z[1] - center[1])
                + sqrt(1 - explained) * (z[2] - center[2]);
    jacobian += 0.5 * log1m(explained);
  }
  return log_sd;
}

/**
 * Return [cluster, 2]: the intercept at the mean time and the slope of every level's clusters.
 *
 * The levels are standardized in `order`, each given the earlier ones. A cluster's effects are
 * estimated by the mean of its subjects' lines, about their groups' means.
 *
 * @param covariance The prior covariance of a cluster's effects, at each level
 * @param line, line_covariance Each subject's estimated line, and its variation within clusters
 * @param weight The precision of each subject's line, relative to that
 * @param noise_factor [level, later level]: how much of the later one's covariance adds to the
 *   error of a cluster's estimate
 * @param confounded_basis, confounded_count For each level, orthonormal directions of its z that
 *   the groups' coefficients can absorb, so that only the prior constrains them; and their number
 */
matrix transform_clusters_jacobian(
    matrix z, array[] matrix covariance, data matrix line, matrix line_covariance, vector weight,
    data array[] int group, data array[,] int cluster, data array[] int level_size,
    data array[] int order, data vector mean_size, data array[,] real noise_factor,
    data matrix confounded_basis, data array[] int confounded_count) {
  int J = rows(line);
  matrix[rows(z), 2] effect;
  matrix[J, 2] residual = line;  // less the effects of the earlier levels
  for (l in order) {
    array[max(group), 3] real group_sum = rep_array(0, max(group), 3);  // the last is of weights
    for (j in 1:J) {
      for (k in 1:2) group_sum[group[j], k] += weight[j] * residual[j, k];
      group_sum[group[j], 3] += weight[j];
    }
    matrix[3, rows(z)] cluster_sum = rep_matrix(0, 3, rows(z));
    for (j in 1:J) {
      for (k in 1:2)
        cluster_sum[k, cluster[l, j]]
          += weight[j] * (residual[j, k] - group_sum[group[j], k] / group_sum[group[j], 3]);
      cluster_sum[3, cluster[l, j]] += weight[j];
    }

    matrix[2, 2] error = line_covariance;  // of an estimate, times the cluster's size
    for (m in 1:size(order)) error += mean_size[l] * noise_factor[l, m] * covariance[m];
    matrix[2, 2] information = invert_pair(error);
    matrix[2, 2] prior_precision = invert_pair(covariance[l]);

    // Widen the confounded directions from a typical cluster's posterior to the prior.
    int last = sum(level_size[1:l]);
    int first = last - level_size[l] + 1;
    matrix[2, 2] typical_precision = prior_precision + mean_size[l] * information;
    matrix[2, 2] stretch = compute_pair_factor(typical_precision)' * typical_precision
                           * compute_pair_factor(prior_precision);
    matrix[level_size[l], 2] level_z = z[first:last];
    level_z += confounded_basis[first:last]
               * (confounded_basis[first:last]' * level_z * (stretch' - identity_matrix(2)));
    jacobian += confounded_count[l] * log(stretch[1, 1] * stretch[2, 2]);

    for (i in first:last) {
      matrix[2, 2] precision = prior_precision + cluster_sum[3, i] * information;
      vector[2] score = information * cluster_sum[1:2, i];
      vector[2] cluster_z = level_z[i - first + 1]';
      effect[i] = transform_pair_jacobian(cluster_z, precision, score)';
    }
    residual -= effect[cluster[l]];
  }
  return effect;
}

/**
 * Return the parameters that groups share, and then each group's coefficients given those. Its line
 * is left at its conditional mean, for transform_group_lines_jacobian to add to.
 *
 * A group's curve has the coefficients `rotation[g] * w`. Given the shared parameters, the elements
 * of w are independent, with precision `information + penalty / (the SD of a group's bends)^2`.
 *
 * @param z [group, element of w]: the coordinates of all but the first two, which span the line
 * @param bend_precision 1 / SD^2 of the shared bends and of a group's; either may be absent
 * @param cluster_effect Every cluster's intercept, then every cluster's slope
 * @param shared_bend_count, covariate_count How many of the first shared parameters are bends,
 *   and how many of the last are the covariates' coefficients
 * @param shared_coupling The derivative of the score of w in the shared parameters. Its columns for
 *   bends are still to be multiplied by the precision of a group's bends
 * @param score The score of w and then of the shared parameters, where all of them are zero
 * @param cluster_coupling Minus the derivative of `score` in `cluster_effect`
 */
tuple(vector, matrix) transform_coefficients_jacobian(
    vector shared_z, matrix z, vector bend_precision, vector cluster_effect, int shared_bend_count,
    int covariate_count, data array[] matrix rotation, data vector information, data vector penalty,
    data matrix shared_coupling, data matrix shared_information, data vector score,
    data matrix cluster_coupling) {
  int G = size(rotation);
  int P = rows(rotation[1]);
  int D = rows(shared_z);
  real group_precision = rows(bend_precision) > 0 ? bend_precision[rows(bend_precision)] : 0;
  vector[G * P] variance = inv(information + group_precision * penalty);
  vector[G * P + D] total_score = score - cluster_coupling * cluster_effect;
  vector[G * P] w_score = total_score[:(G * P)];

  vector[D] shared;
  if (D > 0) {  // their Gaussian posterior, with every w integrated out
    vector[D] scale = append_row(rep_vector(group_precision, shared_bend_count),
                                 ones_vector(D - shared_bend_count));
    matrix[D, D] precision = shared_information - quad_form_diag(
      shared_coupling' * diag_pre_multiply(variance, shared_coupling), scale);
    for (d in 1:shared_bend_count) precision[d, d] += bend_precision[1] + G * group_precision;
    matrix[D, D] factor = cholesky_decompose(symmetrize_from_lower_tri(precision));
    vector[D] shared_score = total_score[(G * P + 1):]
                             + scale .* (shared_coupling' * (variance .* w_score));
    vector[D] whitened = shared_z + mdivide_left_tri_low(factor, shared_score);
    shared = mdivide_right_tri_low(whitened', factor)';
    w_score += shared_coupling * (scale .* shared);
    jacobian += -sum(log(diagonal(factor)));
  }

  vector[G * P] w = variance .* w_score;
  matrix[G, P + covariate_count] coefficient;
  for (g in 1:G) {
    int start = (g - 1) * P;
    for (p in 3:P) {
      real sd = sqrt(variance[start + p]);
      w[start + p] += sd * z[g, p - 2];
      jacobian += log(sd);
    }
    coefficient[g] = append_row(rotation[g] * segment(w, start + 1, P),
                                tail(shared, covariate_count))';
  }
  return (shared, coefficient);
}

/**
 * Return [group, 2]: the departure of each group's intercept and slope from their conditional mean.
 *
 * The data estimate them with the covariance `(spread^2 * Sigma + noise^2 * error) / size`.
 *
 * @param Sigma, spread The covariance of subjects' intercepts and slopes, and each group's factor
 * @param noise Each group's residual SD, divided by its initial estimate
 * @param error, size The covariance of a subject's estimation error, and each group's subjects
 * @param prior_precision Of a group's intercept and slope, from their prior and any constraints
 */
matrix transform_group_lines_jacobian(
    matrix z, matrix Sigma, vector spread, vector noise, data array[] matrix error,
    data vector size, data matrix prior_precision) {
  matrix[rows(z), 2] line;
  for (g in 1:rows(z)) {
    matrix[2, 2] covariance = square(spread[g]) * Sigma + square(noise[g]) * error[g];
    matrix[2, 2] precision = prior_precision + size[g] * invert_pair(covariance);
    vector[2] group_z = z[g]';
    vector[2] score = zeros_vector(2);
    line[g] = transform_pair_jacobian(group_z, precision, score)';
  }
  return line;
}

/**
 * Return [subject, effect]: each subject's own effects, added to those of its clusters.
 *
 * The effects are standardized in order, each given the earlier ones. The approximation for effect
 * k has the later ones integrated out, at the initial estimates of their variances.
 *
 * @param cluster_total [subject, effect]: the sum of the effects of each subject's clusters
 * @param coefficient, group Each group's coefficients, and each subject's group
 * @param Sigma_cholesky, spread In group g, the subjects' own effects have a covariance with the
 *   Cholesky factor `spread[g] * Sigma_cholesky`
 * @param correlated_count How many of the first effects are correlated
 * @param noise Each group's residual SD, divided by its initial estimate
 * @param score The score of each effect, where all coefficients and effects are zero
 * @param coupling Minus the derivatives of `score` in the coefficients, and then in the effects
 */
matrix transform_effects_jacobian(
    matrix z, matrix cluster_total, matrix coefficient, data array[] int group,
    matrix Sigma_cholesky, vector spread, int correlated_count, vector noise,
    data array[] vector score, data array[] matrix coupling) {
  int J = rows(z);
  int K = cols(z);
  int P = cols(coefficient);
  matrix[J, P + cols(cluster_total)] conditioned = append_col(coefficient[group], cluster_total);
  array[K] vector[J] innovation;  // each effect minus its prior mean, given the earlier ones
  for (k in 1:K) {
    for (m in 1:(k <= correlated_count ? k - 1 : 0))
      conditioned[:, P + k] += Sigma_cholesky[k, m] / Sigma_cholesky[m, m] * innovation[m];
    vector[rows(noise)] prior_precision = square(noise ./ (Sigma_cholesky[k, k] * spread));
    vector[J] sd = inv_sqrt(coupling[k, :, P + k] + prior_precision[group]);  // over noise
    innovation[k] = sd .* (sd .* (score[k] - rows_dot_product(coupling[k], conditioned))
                           + noise[group] .* z[:, k]);
    conditioned[:, P + k] += innovation[k];
    jacobian += sum(log(sd));
  }
  jacobian += K * sum(log(noise)[group]);
  return conditioned[:, (P + 1):];
}

/**
 * Return the unobserved responses, each of which is about `mu + sigma * z`.
 *
 * @param limit, side The limits of the first responses. A softplus keeps each below its limit if
 *   its side is -1, and above it if its side is 1
 */
vector transform_latent_jacobian(vector z, vector mu, vector sigma, data vector limit,
                                 data vector side) {
  vector[rows(z)] response = mu + sigma .* z;
  for (i in 1:rows(limit)) {
    real distance = side[i] * (response[i] - limit[i]) / sigma[i];
    response[i] = limit[i] + side[i] * sigma[i] * log1p_exp(distance);
    jacobian += log_inv_logit(distance);
  }
  jacobian += sum(log(sigma));
  return response;
}
