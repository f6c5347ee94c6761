// For linear.stan: initial estimates, and a Gaussian approximation of the likelihood. They set the
// sampler's coordinates, and so affect its speed but never the posterior. The functions whose
// names begin with transform_ describe them.
real<lower=0, upper=1> line_reliability;
real<lower=0> log_spread_multiplier;
vector[curve_sd_count] log_sd_curve_offset;
vector[2 * cluster_column_count] log_sd_cluster_offset;
matrix[T, T] initial_cholesky;
real<lower=0> cholesky_multiplier;
real<lower=0> latent_scale;

matrix[L > 0 ? J : 0, 2] subject_line;
vector<lower=0>[L > 0 ? J : 0] subject_weight;
matrix[2, 2] subject_error;
array[L] int<lower=1, upper=L> level_order;
vector<lower=0>[L] mean_cluster_size;
array[L, L] real<lower=0> level_noise_factor;
array[L] int<lower=1, upper=G> confounded_count;
matrix[sum(level_size), G] confounded_basis;

int<lower=0> shared_count;
array[G] matrix[P, P] rotation;
vector<lower=0>[G * P] rotated_information;
vector<lower=0>[G * P] rotated_penalty;
matrix[G * P, shared_count] shared_coupling;
matrix[shared_count, shared_count] shared_information;
vector[G * P + shared_count] coefficient_score;
matrix[G * P + shared_count, 2 * sum(level_size)] cluster_coupling;

array[G] matrix[2, 2] line_error;
vector<lower=0>[G] group_size;
matrix[2, 2] line_prior_precision;

array[K] vector[J] effect_score;
array[K] matrix[J, P + C + K] effect_coupling;
