// For marginal.stan: the origins and scales of the sampler's coordinates, from initial estimates.
// They affect its speed, and never the posterior. An SD's unit is described in folding.stan.
vector<lower=0>[sd_count] sd_unit;
vector[sd_count] sd_offset;
real<lower=0> log_spread_multiplier;
vector<lower=0>[curve_sd_count] curve_sd_unit;
vector[curve_sd_count] curve_sd_offset;
vector<lower=0>[curve_sd_count] curve_sd_multiplier;
vector<lower=0>[2 * cluster_column_count] cluster_sd_unit;
vector[2 * cluster_column_count] cluster_sd_offset;
vector<lower=0>[2 * cluster_column_count] cluster_sd_multiplier;
real<lower=0> logit_rho_multiplier;
matrix[T, T] initial_cholesky;
real<lower=0> cholesky_multiplier;

// A sampled distance is `distance_scale` times a softplus of `distance_offset` plus a weighted sum
// of sampled_z[i], sampled_z[i - 1] and so on. Row i of `distance_band` has those weights, which
// give one subject's distances the correlation that they should have in the posterior.
real<lower=0> distance_scale;
vector[sampled_count] distance_offset;
int<lower=0> max_run_length;
matrix[sampled_count, max_run_length] distance_band;
