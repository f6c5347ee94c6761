// The terms of a linear model and their priors. A term that a model lacks has size 0.

// Group curves
int<lower=2> P;                                   // coefficients of a group's curve
int<lower=0, upper=P - 2> B;                      // the last B of them are penalized bends
int<lower=0, upper=2> curve_sd_count;             // of the shared bends, then of each group's
array[curve_sd_count] int<lower=1, upper=5> curve_sd_family;
array[curve_sd_count, 2] real curve_sd_args;
vector<lower=0>[curve_sd_count] penalized_count;  // the free bends that each SD applies to

// Subjects
int<lower=0> K;                                   // effects of a subject; 0 if T > 0
array[K] int<lower=1, upper=sd_count> effect_sd;  // the SD of each effect; the bends share one
int<lower=1, upper=G> spread_count;               // groups' factors on those SDs
real<lower=0> spread_sd;                          // of the normal prior on log(spread)

// Clusters. A column whose labels recur across groups has two levels, which share its variance.
int<lower=0, upper=2> cluster_column_count;
array[2 * cluster_column_count] int<lower=1, upper=5> cluster_sd_family;
array[2 * cluster_column_count, 2] real cluster_sd_args;
vector<lower=0>[cluster_column_count] cluster_lkj;
real mean_time;                                   // on Z's time axis; those priors apply there
int<lower=0, upper=cluster_column_count> share_count;
array[share_count, 2] real<lower=0> share_args;   // beta prior
int<lower=0> L;                                   // levels
array[L] int<lower=1, upper=cluster_column_count> level_column;
array[L] int<lower=-share_count, upper=share_count> level_share;  // s: share[s]; -s: 1 - share[s]
array[L] int<lower=1> level_size;                 // clusters

// Residuals
real<lower=0> log_sigma_sd;                       // of log(sigma) between groups; 0 if unpooled
int<lower=0, upper=1> has_ar1;
array[2] real<lower=0> rho_args;                  // beta prior on the correlation at a lag of 1
int<lower=0> T;                                   // visits, if their covariance is free
array[2] real<lower=0> visit_sd_args;             // half-t prior
