// The weights of rats.stan, birats_indep.stan and birats_mvn.stan. BUGS holds them in a table
// Y[rat, age]. Here they are a list, so that each rat may have its own ages, and rats may be in
// groups. The published examples have one group.
int<lower=1> N;                          // rats
int<lower=1> M;                          // weighings
int<lower=1> G;                          // groups
array[N] int<lower=1, upper=G> group;
array[M] int<lower=1, upper=N> rat;
vector[M] x;                             // age
vector[M] Y;                             // weight
real xbar;                               // the age at which intercepts are taken
