// For sigmoid.stan, which has a subject effect for each of the `sd_count` SDs.
int<lower=1> J;                                 // subjects
int<lower=1> N;                                 // measurements
array[N] int<lower=1, upper=J> subject;
array[J] int<lower=1, upper=S> subject_sigma;
vector[N] y;
vector[N] time;

// The normal prior on the population coefficients: prior_rows * beta ~ normal(prior_target, 1).
int<lower=sd_count> P;
matrix[P, P] prior_rows;
vector[P] prior_target;

// A Gaussian approximation, which only sets the sampler's coordinates. See functions/effects.stan.
vector[P] beta_start;
matrix[P, P] beta_factor;
array[sd_count, sd_count] vector[J] information;
vector[sd_count * J] score;                     // at beta_start
int<lower=0> couplings;                         // entries of its slope in the coefficients
tuple(vector[couplings], array[couplings] int, array[sd_count * J + 1] int) coupling;
