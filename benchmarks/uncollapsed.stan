// birats-mvn-centred under the published priors, as it is usually written.
data {
  int N;
  int J;
  array[N] int id;
  vector[N] t;
  vector[N] y;
}
parameters {
  vector<offset=[240, 6]'>[2] mu;
  cov_matrix[2] Sigma;
  real<lower=0> tau;
  vector<offset=240, multiplier=10>[J] level;
  vector<offset=6, multiplier=0.3>[J] slope;
}
model {
  mu ~ normal(0, sqrt(1e5));
  Sigma ~ inv_wishart(2, [[200, 0], [0, 0.2]]);
  tau ~ gamma(0.001, 0.001);
  real gain = Sigma[1, 2] / Sigma[1, 1];
  level ~ normal(mu[1], sqrt(Sigma[1, 1]));
  slope ~ normal(mu[2] + gain * (level - mu[1]), sqrt(Sigma[2, 2] - gain * Sigma[1, 2]));
  y ~ normal(level[id] + slope[id] .* t, inv_sqrt(tau));
}
