// Rats, from Volume I of the BUGS examples (Gelfand, Hills, Racine-Poon and Smith 1990).
// Each rat grows along its own line, whose level and slope are independent.
//
// Stan's normal distribution takes an SD, sigma, where that of BUGS takes tau = 1 / sigma^2.
// The priors are data. The comments give the published model, which `--priors bugs` selects.
functions {
  #include functions/priors.stan
  #include functions/pairs.stan
  #include functions/lines.stan
}
data {
  #include data/lines.stan
  vector[2] prior_mean;                  // of alpha_c and beta_c
  vector<lower=0>[2] prior_sd;
  array[3] int sd_family;                // of sigma_alpha, sigma_beta and sigma_c
  array[3, 2] real sd_args;
}
transformed data {
  array[N] matrix[2, 3] products = sum_products(N, rat, x - xbar, Y);
}
parameters {
  vector<offset=mean(Y), multiplier=sd(Y) / sqrt(N)>[G] alpha_c;
  vector<multiplier=sd(Y) / sd(x) / sqrt(N)>[G] beta_c;
  real<lower=0> sigma_alpha, sigma_beta, sigma_c;
  array[N] vector[2] z;                  // the sampler's coordinates for alpha and beta
}
transformed parameters {
  vector[N] alpha, beta;
  {
    array[G] vector[2] mu;
    for (g in 1:G) mu[g] = [alpha_c[g], beta_c[g]]';
    array[N] vector[2] line = transform_lines_jacobian(
      z, mu[group], [[square(sigma_alpha), 0], [0, square(sigma_beta)]], sigma_c, products);
    alpha = to_vector(line[:, 1]);
    beta = to_vector(line[:, 2]);
  }
}
model {
  vector[M] mu = alpha[rat] + beta[rat] .* (x - xbar);
  Y ~ normal(mu, sigma_c);                           // Y[i, j] ~ dnorm(mu[i, j], tau.c)
  alpha ~ normal(alpha_c[group], sigma_alpha);       // alpha[i] ~ dnorm(alpha.c, alpha.tau)
  beta ~ normal(beta_c[group], sigma_beta);          // beta[i] ~ dnorm(beta.c, beta.tau)
  alpha_c ~ normal(prior_mean[1], prior_sd[1]);      // alpha.c ~ dnorm(0.0, 1.0E-6)
  beta_c ~ normal(prior_mean[2], prior_sd[2]);       // beta.c ~ dnorm(0.0, 1.0E-6)
  sigma_alpha ~ sd_prior(sd_family[1], sd_args[1]);  // alpha.tau ~ dgamma(0.001, 0.001)
  sigma_beta ~ sd_prior(sd_family[2], sd_args[2]);   // beta.tau ~ dgamma(0.001, 0.001)
  sigma_c ~ sd_prior(sd_family[3], sd_args[3]);      // tau.c ~ dgamma(0.001, 0.001)
}
generated quantities {
  vector[G] alpha0 = alpha_c - xbar * beta_c;        // the mean weight at birth
}
