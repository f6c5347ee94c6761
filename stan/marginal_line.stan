// marginal.stan for one case, in which this is faster: a line for each subject, with independent
// normal residuals, as in the Rats and Birats models.
//
//   y[j] ~ normal(X[j] * beta + Z[j] * effect[j], sigma),   effect[j] ~ multi_normal(0, Sigma)
//
// Subjects with the same Z' Z = R' R form a pattern. With Lambda = Sigma / sigma^2, the determinant
// and the adjugate of each pattern's I + R Lambda R' are linear in a few numbers. docs/algebra.md
// derives the method, in these names.
functions {
  #include functions/priors.stan
  #include functions/coefficients.stan

  /** Return Lambda[1, 1], Lambda[1, 2], Lambda[2, 2] and the determinant of Lambda. */
  vector compute_lambda_terms(vector log_sd, vector atanh_r, real sigma) {
    real a = exp(log_sd[1]) / sigma;
    real b = exp(log_sd[2]) / sigma;
    real r = rows(atanh_r) > 0 ? tanh(atanh_r[1]) : 0;
    return [square(a), r * a * b, square(b), square(a * b) * (1 - square(r))]';
  }

  /**
   * Return one group's M.
   *
   * @param sums The adjugate terms of its patterns, divided by their determinants and summed
   */
  matrix build_block(vector sums, vector lambda, real sigma, data matrix within,
                     data matrix fixed_prior) {
    int Q = rows(within);
    int count = choose(Q + 1, 2);
    real precision = inv_square(sigma);
    matrix[Q, Q] M;
    int i = 0;
    for (b in 1:Q) for (a in b:Q) {
      i += 1;
      real between = sums[i];
      for (k in 1:3) between += lambda[k] * sums[k * count + i];
      M[a, b] = fixed_prior[a, b] + precision * (within[a, b] + between);
    }
    return M;
  }
}
data {
  #include data/priors.stan
  int<lower=2> own_count;                           // coefficients of each group's curve
  int<lower=own_count + 1> Q;                       // those, the covariates and the response
  array[G] matrix[Q, Q] fixed_prior;                // normal priors, as cross-products
  vector<lower=0>[S] sigma_row_count;               // the rows that each residual SD applies to
  int<lower=1> pattern_count;                       // patterns are sorted by group
  array[G] int<lower=1> group_pattern_count;
  vector<lower=0>[pattern_count] pattern_size;
  matrix[pattern_count, 4] determinant_terms;
  int<lower=1> adjugate_rank;                       // the terms are adjugate_mix * adjugate_terms
  array[adjugate_rank] vector[pattern_count] adjugate_terms;
  matrix[2 * Q * (Q + 1), adjugate_rank] adjugate_mix;
  array[G] matrix[Q, Q] within;                     // W' W, about each subject's own line
}
transformed data {
  array[G] int first = rep_array(1, G);             // each group's first pattern
  for (g in 2:G) first[g] = first[g - 1] + group_pattern_count[g - 1];
  array[4] vector[4] unit;
  for (k in 1:4) unit[k] = one_hot_vector(4, k);
}
parameters {
  vector<offset=log_sd_offset, multiplier=log_sd_multiplier>[2] log_sd;
  vector<offset=atanh_r_offset, multiplier=atanh_r_multiplier>[choose(correlated_count, 2)] atanh_r;
  vector<offset=log_sigma_offset, multiplier=log_sigma_multiplier>[S] log_sigma;
}
transformed parameters {
  // The priors, and the residuals' normalizing constant
  real log_prior = compute_log_sd_prior(log_sd, sd_family, sd_args)
                   + compute_log_sd_prior(log_sigma, sigma_family, sigma_args)
                   - dot_product(sigma_row_count, log_sigma);
  if (correlated_count)
    log_prior += compute_correlation_prior(log_sd, atanh_r[1], lkj, wishart_df, wishart_scale);
}
model {
  array[G] matrix[Q, Q] M;
  for (g in 1:G) {
    real sigma = exp(log_sigma[min(g, S)]);
    int n = group_pattern_count[g];
    vector[4] lambda = compute_lambda_terms(log_sd, atanh_r, sigma);
    // Copying lambda in this way, and keeping these three from user functions and indexing, lets
    // stanc store them as structs of arrays, with no autodiff node for each pattern.
    vector[4] lambda_copy = rep_vector(lambda[1], 4) .* unit[1] + lambda[2] * unit[2]
                            + lambda[3] * unit[3] + lambda[4] * unit[4];
    vector[n] determinant = 1 + block(determinant_terms, first[g], 1, n, 4) * lambda_copy;
    vector[n] weight = inv(determinant);
    vector[adjugate_rank] sums;
    for (k in 1:adjugate_rank)
      sums[k] = dot_product(segment(adjugate_terms[k], first[g], n), weight);
    M[g] = build_block(adjugate_mix * sums, lambda, sigma, within[g], fixed_prior[g]);
    target += -0.5 * dot_product(segment(pattern_size, first[g], n), log(determinant));
  }
  target += log_prior + integrate_coefficients(factorize_blocks(M, own_count), own_count);
}
generated quantities {
  real log_density = log_prior;                     // up to a constant
  vector[(G - 1) * own_count + Q - 1] beta;
  {
    array[G] matrix[Q, Q] M;
    for (g in 1:G) {
      real sigma = exp(log_sigma[min(g, S)]);
      int n = group_pattern_count[g];
      vector[4] lambda = compute_lambda_terms(log_sd, atanh_r, sigma);
      vector[n] determinant = 1 + block(determinant_terms, first[g], 1, n, 4) * lambda;
      vector[n] weight = inv(determinant);
      vector[adjugate_rank] sums;
      for (k in 1:adjugate_rank)
        sums[k] = dot_product(segment(adjugate_terms[k], first[g], n), weight);
      M[g] = build_block(adjugate_mix * sums, lambda, sigma, within[g], fixed_prior[g]);
      log_density += -0.5 * dot_product(segment(pattern_size, first[g], n), log(determinant));
    }
    array[G] matrix[Q, Q] factor = factorize_blocks(M, own_count);
    log_density += integrate_coefficients(factor, own_count);
    beta = coefficients_rng(factor, own_count, zeros_vector(0));
  }
}
