// Evaluates each prior and likelihood in stan/functions at the point x, for test_functions.py.
functions {
  #include ../../stan/functions/priors.stan
  #include ../../stan/functions/covariances.stan
  #include ../../stan/functions/term_priors.stan
  #include ../../stan/functions/effect_priors.stan
  #include ../../stan/functions/likelihoods.stan
  #include ../../stan/functions/pairs.stan
  #include ../../stan/functions/lines.stan
  #include ../../stan/functions/effects.stan
}
data {
  matrix[3, 3] initial_cholesky;
}
parameters {
  vector[12] x;
}
generated quantities {
  real half_t = compute_log_sd_prior(x[1:1], {1}, {{3.0, 2.0}});
  real half_normal = compute_log_sd_prior(x[1:1], {2}, {{1.5, 0.0}});
  real exponential = compute_log_sd_prior(x[1:1], {3}, {{0.7, 0.0}});
  real lognormal = compute_log_sd_prior(x[1:1], {4}, {{0.3, 0.8}});
  real gamma_precision = compute_log_sd_prior(x[1:1], {5}, {{2.0, 0.5}});
  real positive_sd = sd_prior_lpdf(exp(x[1]) | 2, {1.5, 0.0});
  real lkj2 = compute_lkj2_prior(x[1], 3);
  real lkj3 = compute_lkj3_prior(x[1:3], 2);
  real inverse_wishart
    = compute_correlation_prior(x[1:2], x[3], 1, 4, {{2.0, 0.3}, {0.3, 0.5}}) + x[1] + x[2];
  real logit_beta = compute_logit_beta_prior(x[1], {2.0, 5.0});
  real gamma = compute_gamma_prior(exp(x[1]), {2.0, 0.1});

  real subjects = compute_subject_prior(x[1:2], x[3:3], x[4:6], {2, 3}, {{1.5, 0.0}, {0.7, 0.0}}, 3,
                                        0, {{0.0, 0.0}, {0.0, 0.0}}, 0.5);
  real clusters = compute_cluster_prior(x[1:2], x[3:3], x[4:4], {2, 3}, {{1.5, 0.0}, {0.7, 0.0}},
                                        [3]', {{2.0, 5.0}});
  real separate_sigmas = compute_sigma_prior(x[1:3], {2, 3}, {{1.5, 0.0}, {0.7, 0.0}}, 0);
  real pooled_sigmas = compute_sigma_prior(x[1:3], {2}, {{1.5, 0.0}}, 0.4);
  real visit_covariance = compute_visit_covariance_prior(
    build_visit_cholesky(x[1:3], x[4:6], initial_cholesky), x[1:3], {3.0, 2.0});

  real kernel = compute_normal_kernel(to_matrix(x[1:6], 3, 2), x[7:8]);
  real bends = compute_bend_prior(to_matrix(x[1:6], 3, 2), x[7:8], x[9:10], [2, 6]');
  real linear_effects = compute_effect_prior(to_matrix(x[1:6], 3, 2),
                                             build_cholesky_factor(x[7:8], x[9:9]), x[10:12]);
  real sigmoid_effects
    = effects_lpdf({x[1:3], x[4:6]} | tcrossprod(build_cholesky_factor(x[7:8], x[9:9])));

  // Rows 1 to 3 belong to one subject, and rows 4 and 5 to another.
  real normal = normal_residuals_lpdf(x[1:5] |);
  real student = student_residuals_lpdf(x[1:5] | 2 + exp(x[6]));
  real ar1 = ar1_residuals_lpdf(x[1:5] | log_inv_logit(x[6]), {2, 3, 5}, [1, 2.5, 0.5]');
  real unstructured = unstructured_residuals_lpdf(
    x[1:5] | build_cholesky_factor(x[6:8], x[9:11]), {1, 2, 3, 1, 3}, {1, 1, 1, 2, 2});
  real dropouts = dropout_lpdf([0, 1, 0]' | x[1:3]);
}
