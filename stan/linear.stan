// Any model that is linear in its coefficients and effects, with all of them as parameters.
//
// For row n, which measures subject j of group g:
//
//   y[n] = X[n] * coefficient[g]' + Z[n] * effect[j]' + sigma[g] * e[n]
//   effect[j] ~ multi_normal(the effects of j's clusters, spread[g]^2 * Sigma)
//
// The residuals e are normal, Student-t, AR(1), or have a free covariance between visits. A
// response that is censored, or missing because its subject dropped out, is a parameter.
// Time and response are standardized, and a part that a model lacks has size 0.
//
// The parameters whose names end in _z are only coordinates that are easy to sample. The functions
// whose names begin with transform_ map them to the model's quantities, and need not change with
// the model. The last of them also keeps each censored response beyond its limit.
functions {
  #include functions/priors.stan
  #include functions/covariances.stan
  #include functions/term_priors.stan
  #include functions/effect_priors.stan
  #include functions/likelihoods.stan
  #include functions/pairs.stan
  #include functions/standardization.stan
}
data {
  #include data/priors.stan
  #include data/terms.stan

  // Measurements, sorted by subject and then by time
  int<lower=1> N;                                   // rows
  int<lower=1> J;                                   // subjects
  int<lower=0> C;                                   // coefficients of covariates
  vector[N] y;                                      // the limit if censored, and 0 if missing
  matrix[N, P + C] X;                               // 1, centered time, any bends, the covariates
  matrix[N, max(K, 2)] Z;                           // 1, time, any bends
  array[N] int<lower=1, upper=J> subject;
  array[J] int<lower=1, upper=G> subject_group;
  array[L, J] int<lower=1, upper=sum(level_size)> subject_cluster;

  // Coefficients. Each pair of a matrix and a mean states that matrix * beta ~ normal(mean, 1).
  matrix[P - B, P] curve_prior_matrix;
  vector[P - B] curve_prior_mean;
  matrix[C, C] covariate_prior_matrix;
  vector[C] covariate_prior_mean;

  // In a randomized study, all groups have the same curve at R times before treatment.
  int<lower=0> R;
  matrix[R, P] X_baseline;
  real<lower=0> baseline_tolerance;

  // Residuals
  int<lower=0, upper=1> has_student_t;
  array[2] real<lower=0> nu_args;                   // gamma prior
  array[T > 0 ? N : 0] int<lower=1, upper=T> visit;
  int<lower=0> noninitial_count;                    // rows that follow a visit of the same subject
  array[noninitial_count] int<lower=2, upper=N> noninitial_row;
  vector<lower=0>[has_ar1 * noninitial_count] lag;  // since that visit

  // Unobserved responses: the censored ones, then the first that each dropout missed
  int<lower=0> censored_count;
  int<lower=0> dropout_count;
  array[censored_count + dropout_count] int<lower=1, upper=N> latent_row;
  vector[censored_count] censored_side;             // -1 if below its limit, and 1 if above
  int<lower=0, upper=1> has_dropout;
  real dropout_effect;                              // of y on the log odds of dropping out
  array[2] real dropout_args;                       // normal prior on their intercept

  // For the generated quantities, which are in the units of the response, or of its log
  real response_center;
  real<lower=0> response_scale;
  int<lower=0> output_count;
  vector[output_count] output_time;                 // in the study's units
  matrix[output_count, P] X_output;                 // the curve's columns of X at those times
  int<lower=0, upper=has_student_t> draw_weights;

  #include data/standardization.stan
}
transformed data {
  int shared_bend_count = G > 1 ? B : 0;
  // With a free covariance between visits, the first group's sigma is 1 and the others are ratios.
  int fixed_sigma_count = T > 0;
  array[G] int group_sigma;
  array[G] int group_spread;
  for (g in 1:G) {
    group_sigma[g] = min(g, fixed_sigma_count + S);
    group_spread[g] = min(g, spread_count);
  }
  array[N] int row_sigma = group_sigma[subject_group[subject]];
  array[J] int subject_spread = group_spread[subject_group];
  vector[N] is_dropout = zeros_vector(N);
  for (n in latent_row[(censored_count + 1):]) is_dropout[n] = 1;
  matrix[N, cols(X) + cols(Z)] XZ = append_col(X, Z);
  matrix[size(latent_row), cols(XZ)] XZ_latent = XZ[latent_row];
}
parameters {
  vector<offset=log_sd_offset, multiplier=log_sd_multiplier>[sd_count] log_sd_z;
  vector<offset=atanh_r_offset, multiplier=atanh_r_multiplier>[choose(correlated_count, 2)] atanh_r;
  vector<multiplier=log_spread_multiplier>[spread_count - 1] log_spread_z;
  vector<offset=log_sd_curve_offset, multiplier=0.5>[curve_sd_count] log_sd_curve;
  vector<offset=log_sd_cluster_offset, multiplier=0.5>[2 * cluster_column_count] log_sd_cluster;
  vector[cluster_column_count] atanh_r_cluster;
  vector<multiplier=2>[share_count] logit_share;
  vector<offset=log_sigma_offset, multiplier=log_sigma_multiplier>[S] log_sigma_z;
  array[has_student_t] real<lower=2> nu;
  vector<multiplier=0.3>[has_ar1] logit_rho;
  vector<multiplier=cholesky_multiplier>[T] log_diagonal;
  vector<multiplier=cholesky_multiplier>[choose(T, 2)] below_diagonal;
  array[has_dropout] real dropout_intercept;

  matrix[sum(level_size), 2] cluster_z;
  vector[shared_bend_count + R + C] shared_z;
  matrix[G, P - 2] bend_z;
  matrix[G, 2] line_z;
  matrix[J, K] effect_z;
  vector[censored_count + dropout_count] latent_z;
}
transformed parameters {
  vector[sd_count] log_sd
    = transform_sds_jacobian(log_sd_z, atanh_r, log_sd_offset, line_reliability);
  vector[spread_count] log_spread = sum_to_zero_constrain(log_spread_z);
  vector[has_ar1] log_rho = log_inv_logit(logit_rho);
  vector[fixed_sigma_count + S] log_sigma
    = compute_log_sigma(log_sigma_z, log_rho, fixed_sigma_count);
  // The data determine the size of a typical residual, even where sigma trades off with nu.
  if (has_student_t) log_sigma -= 1 / nu[1];
  matrix[T, T] visit_cholesky;
  if (T > 0) visit_cholesky = build_visit_cholesky(log_diagonal, below_diagonal, initial_cholesky);
  matrix[K, K] Sigma_cholesky = build_cholesky_factor(log_sd[effect_sd], atanh_r);
  array[L] matrix[2, 2] level_cholesky
    = build_level_factors(log_sd_cluster, atanh_r_cluster, logit_share, level_column, level_share);

  matrix[sum(level_size), 2] cluster_effect;        // the intercept at the mean time, and the slope
  // What all groups share: the mean of their bends, their baseline, and the covariates' effects
  vector[shared_bend_count + R + C] shared;
  matrix[G, P + C] coefficient;                     // the group's curve, then the covariates'
  matrix[J, cols(Z)] effect;                        // a subject's own, plus its clusters'
  {
    vector[G] spread = exp(log_spread)[group_spread];
    vector[G] noise = ones_vector(G);
    matrix[2, 2] line_Sigma = rep_matrix(0, 2, 2);  // with the intercept at the mean time
    if (K > 0) {
      noise = exp(log_sigma_z - log_sigma_offset)[group_sigma];
      line_Sigma = tcrossprod([[1, mean_time], [0, 1]] * Sigma_cholesky[1:2, 1:2]);
    }
    if (L > 0) {
      array[L] matrix[2, 2] level_covariance;
      for (l in 1:L) level_covariance[l] = tcrossprod(level_cholesky[l]);
      matrix[2, 2] line_covariance = line_Sigma + mean(square(noise)) * subject_error;
      real subject_fraction = 0.5 * sum(invert_pair(line_covariance) .* line_Sigma);
      vector[G] group_weight = inv(1 + subject_fraction * (square(spread) - 1));
      cluster_effect = transform_clusters_jacobian(
        cluster_z, level_covariance, subject_line, line_covariance,
        subject_weight .* group_weight[subject_group], subject_group, subject_cluster, level_size,
        level_order, mean_cluster_size, level_noise_factor, confounded_basis, confounded_count);
    }
    (shared, coefficient) = transform_coefficients_jacobian(
      shared_z, bend_z, exp(-2 * log_sd_curve), to_vector(cluster_effect), shared_bend_count, C,
      rotation, rotated_information, rotated_penalty, shared_coupling, shared_information,
      coefficient_score, cluster_coupling);
    coefficient[:, 1:2] += transform_group_lines_jacobian(
      line_z, line_Sigma, spread, noise, line_error, group_size, line_prior_precision);
    effect = transform_effects_jacobian(
      effect_z, sum_cluster_effects(cluster_effect, subject_cluster, mean_time, J, cols(Z)),
      coefficient, subject_group, Sigma_cholesky, spread, correlated_count, noise, effect_score,
      effect_coupling);
  }

  vector[size(latent_row)] y_latent;
  if (size(latent_row) > 0)
    y_latent = transform_latent_jacobian(
      latent_z, compute_mean(XZ_latent, coefficient, effect, subject[latent_row], subject_group),
      latent_scale * exp(log_sigma)[row_sigma[latent_row]], y[latent_row[:censored_count]],
      censored_side);
}
model {
  // Group curves and covariates
  matrix[G, P] beta = coefficient[:, :P];
  target += compute_normal_kernel(beta * curve_prior_matrix', curve_prior_mean);
  if (C > 0)
    target += compute_normal_kernel(coefficient[1:1, (P + 1):] * covariate_prior_matrix',
                                    covariate_prior_mean);
  if (B > 0) {
    target += compute_log_sd_prior(log_sd_curve, curve_sd_family, curve_sd_args);
    target += compute_bend_prior(beta[:, (P - B + 1):], shared[:shared_bend_count], log_sd_curve,
                                 penalized_count);
  }
  if (R > 0)
    target += compute_normal_kernel(beta * X_baseline' / baseline_tolerance,
                                    segment(shared, shared_bend_count + 1, R) / baseline_tolerance);

  // Clusters
  if (L > 0) {
    target += compute_cluster_prior(log_sd_cluster, atanh_r_cluster, logit_share, cluster_sd_family,
                                    cluster_sd_args, cluster_lkj, share_args);
    for (l in 1:L) {
      int last = sum(level_size[1:l]);
      matrix[level_size[l], 2] level_effect = cluster_effect[(last - level_size[l] + 1):last];
      vector[level_size[l]] no_spread = zeros_vector(level_size[l]);
      target += compute_effect_prior(level_effect, level_cholesky[l], no_spread);
    }
  }

  // Subjects
  if (K > 0) {
    target += compute_subject_prior(log_sd, atanh_r, log_spread, sd_family, sd_args, lkj,
                                    wishart_df, wishart_scale, spread_sd);
    matrix[J, K] subject_effect = effect;
    if (L > 0)
      subject_effect -= sum_cluster_effects(cluster_effect, subject_cluster, mean_time, J, K);
    vector[J] subject_log_spread = log_spread[subject_spread];
    target += compute_effect_prior(subject_effect, Sigma_cholesky, subject_log_spread);
  }

  // Residuals
  target += compute_sigma_prior(log_sigma, sigma_family, sigma_args, log_sigma_sd);
  if (has_student_t) target += compute_gamma_prior(nu[1], nu_args);
  if (has_ar1) target += compute_logit_beta_prior(logit_rho[1], rho_args);
  if (T > 0) target += compute_visit_covariance_prior(visit_cholesky, log_diagonal, visit_sd_args);

  // Responses
  vector[N] response = y;
  response[latent_row] = y_latent;
  vector[N] mu = compute_mean(XZ, coefficient, effect, subject, subject_group);
  vector[N] e = (response - mu) .* exp(-log_sigma)[row_sigma];
  target += -sum(log_sigma[row_sigma]);
  if (has_student_t) e ~ student_residuals(nu[1]);
  else if (has_ar1) e ~ ar1_residuals(log_rho[1], noninitial_row, lag);
  else if (T > 0) e ~ unstructured_residuals(visit_cholesky, visit, subject);
  else e ~ normal_residuals();

  if (has_dropout) {
    target += -0.5 * square((dropout_intercept[1] - dropout_args[1]) / dropout_args[2]);
    is_dropout[noninitial_row]
      ~ dropout(dropout_intercept[1] + dropout_effect * response[noninitial_row]);
  }
}
generated quantities {
  // Each group's typical curve at each output_time, and its residual SD.
  matrix[G, output_count] group_curve
    = response_center + response_scale * coefficient[:, :P] * X_output';
  vector[T > 0 ? 0 : S] sigma = response_scale * exp(head(log_sigma, T > 0 ? 0 : S));

  // A Student-t residual is a normal one with a random precision. This is its posterior.
  vector[draw_weights * N] weight;
  if (draw_weights) {
    vector[N] response = y;
    response[latent_row] = y_latent;
    vector[N] e = (response - compute_mean(XZ, coefficient, effect, subject, subject_group))
                  .* exp(-log_sigma)[row_sigma];
    for (n in 1:N) weight[n] = gamma_rng((nu[1] + 1) / 2, (nu[1] + square(e[n])) / 2);
  }
}
