// Birats, from Volume II of the BUGS examples. Each rat grows along its own line, whose intercept
// beta[i, 1] and slope beta[i, 2] are bivariate normal, with correlation r.
//
// Stan takes an SD or a covariance where BUGS takes its inverse: tauC = 1 / sigma^2, and
// R = inverse(Sigma). The priors are data. The comments give the published model, which
// `--priors bugs` selects. Its xbar is 0, or the mean age in the centered variant.
functions {
  #include functions/priors.stan
  #include functions/pairs.stan
  #include functions/lines.stan
}
data {
  #include data/lines.stan
  vector[2] prior_mean;                  // of mu_beta
  matrix[2, 2] prior_precision;
  real<lower=0> wishart_df;              // 0 to give sigma_beta and r separate priors instead
  matrix[2, 2] Omega;
  real<lower=0> lkj;                     // the LKJ shape for r, used if wishart_df is 0
  array[3] int sd_family;                // of sigma_beta[1], sigma_beta[2] and sigma
  array[3, 2] real sd_args;
}
transformed data {
  array[N] matrix[2, 3] products = sum_products(N, rat, x - xbar, Y);
  array[G] vector[2] mu_offset = rep_array([mean(Y), 0]', G);
  array[G] vector[2] mu_multiplier = rep_array([1, 1 / sd(x)]' * sd(Y) / sqrt(N), G);
}
parameters {
  array[G] vector<offset=mu_offset, multiplier=mu_multiplier>[2] mu_beta;
  vector<lower=0>[2] sigma_beta;
  real<lower=-1, upper=1> r;
  real<lower=0> sigma;
  array[N] vector[2] z;                  // the sampler's coordinates for beta
}
transformed parameters {
  matrix[2, 2] Sigma = [[1, r], [r, 1]] .* (sigma_beta * sigma_beta');
  array[N] vector[2] beta = transform_lines_jacobian(z, mu_beta[group], Sigma, sigma, products);
}
model {
  vector[M] mu = to_vector(beta[rat, 1]) + to_vector(beta[rat, 2]) .* (x - xbar);
  Y ~ normal(mu, sigma);                                    // Y[i, j] ~ dnorm(mu[i, j], tauC)
  beta ~ multi_normal(mu_beta[group], Sigma);               // beta[i, ] ~ dmnorm(mu.beta[], R[, ])
  mu_beta ~ multi_normal_prec(prior_mean, prior_precision); // mu.beta[k] ~ dnorm(0.0, 1.0E-5)
  sigma ~ sd_prior(sd_family[3], sd_args[3]);               // tauC ~ dgamma(0.001, 0.001)
  if (wishart_df > 0) {
    Sigma ~ inv_wishart(wishart_df, Omega);                 // R[, ] ~ dwish(Omega[, ], 2)
    target += 2 * sum(log(sigma_beta));                     // the Jacobian of Sigma
  } else {
    for (k in 1:2) sigma_beta[k] ~ sd_prior(sd_family[k], sd_args[k]);
    target += (lkj - 1) * log1m(square(r));
  }
}
