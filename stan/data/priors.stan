// Priors on the subjects' and residuals' scales, in standardized units. See compute_log_sd_prior.
int<lower=1> G;                                 // groups
int<lower=0, upper=3> sd_count;                 // of subject effects
array[sd_count] int<lower=0, upper=5> sd_family;
array[sd_count, 2] real sd_args;
int<lower=0, upper=sd_count> correlated_count;  // leading effects, which are correlated
real<lower=0> lkj;
real<lower=0> wishart_df;                       // 0 for none
array[2, 2] real wishart_scale;
int<lower=0, upper=G> S;                        // residual SDs
array[S] int<lower=1, upper=5> sigma_family;
array[S, 2] real sigma_args;

// Initial estimates and their standard errors. They only place and scale the sampler's coordinates.
vector[sd_count] log_sd_offset;
vector<lower=0>[sd_count] log_sd_multiplier;
vector[choose(correlated_count, 2)] atanh_r_offset;
vector<lower=0>[choose(correlated_count, 2)] atanh_r_multiplier;
vector[S] log_sigma_offset;
vector<lower=0>[S] log_sigma_multiplier;
