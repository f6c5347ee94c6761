# Rscript peers.R PEER DATA OUTPUT WARMUP DRAWS: fit birats-mvn-centred with one of rats' peers.
# A sampler runs two chains on two cores, and writes raw doubles as [chain, parameter, draw].
args <- commandArgs(TRUE)
study <- data.table::fread(args[2])
study$t <- study$day - mean(unique(study$day))
study$id <- factor(study$rat)
warmup <- as.integer(args[4])
draws <- as.integer(args[5])
R <- diag(c(200, 0.2))

# Return columns for the means mu, the SDs and correlation of the covariance v, and sigma.
bind_parameters <- function(mu, v11, v12, v22, sigma)
  cbind(mu, sqrt(v11), sqrt(v22), v12 / sqrt(v11 * v22), sigma)

sample_jags <- function(seed, rows = study) {
  rows$id <- factor(rows$rat)
  code <- "model {
    for (i in 1:N) { y[i] ~ dnorm(b[id[i], 1] + b[id[i], 2] * t[i], tau) }
    for (j in 1:J) { b[j, 1:2] ~ dmnorm(mu, P) }
    mu ~ dmnorm(zero, vague)
    P ~ dwish(R, 2)
    tau ~ dgamma(0.001, 0.001)
  }"
  data <- list(y = rows$weight, t = rows$t, id = as.integer(rows$id), N = nrow(rows),
               J = nlevels(rows$id), R = R, zero = c(0, 0), vague = diag(1e-5, 2))
  inits <- list(mu = c(240, 6), tau = 0.03, P = solve(R), .RNG.name = "base::Mersenne-Twister",
                .RNG.seed = seed)
  model <- rjags::jags.model(textConnection(code), data, inits, n.adapt = 0, quiet = TRUE)
  update(model, warmup, progress.bar = "none")
  samples <- as.matrix(
    rjags::coda.samples(model, c("P", "mu", "tau"), draws, progress.bar = "none"))
  # Columns 1 to 4 are the precision matrix P, whose inverse is the covariance.
  det <- samples[, 1] * samples[, 4] - samples[, 2]^2
  bind_parameters(samples[, 5:6], samples[, 4] / det, -samples[, 2] / det, samples[, 1] / det,
                  1 / sqrt(samples[, 7]))
}

sample_mcmcglmm <- function(seed) {
  set.seed(seed)
  prior <- list(B = list(mu = c(0, 0), V = diag(1e5, 2)), R = list(V = 1, nu = 0.002),
                G = list(G1 = list(V = R / 2, nu = 2)))
  start <- list(G = list(R), R = 36)
  fit <- MCMCglmm::MCMCglmm(weight ~ t, ~ us(1 + t):id, data = as.data.frame(study), prior = prior,
                            start = start, nitt = warmup + draws, burnin = warmup, thin = 1,
                            verbose = FALSE, DIC = FALSE, saveX = FALSE, saveZ = FALSE)
  variances <- unclass(fit$VCV)
  bind_parameters(unclass(fit$Sol), variances[, 1], variances[, 2], variances[, 4],
                  sqrt(variances[, 5]))
}

sample_rstanarm <- function(seed) {
  fit <- rstanarm::stan_glmer(weight ~ t + (t | id), study, chains = 1, seed = seed, refresh = 0,
                              warmup = warmup, iter = warmup + draws, adapt_delta = 0.8)
  samples <- as.matrix(fit)
  variances <- samples[, grep("^Sigma", colnames(samples))]
  bind_parameters(samples[, 1:2], variances[, 1], variances[, 2], variances[, 3],
                  samples[, "sigma"])
}

if (args[1] == "lme4") {
  control <- lme4::lmerControl(calc.derivs = FALSE)
  cat(lme4::fixef(lme4::lmer(weight ~ t + (t | id), study, control = control)))
} else if (args[1] == "jags-loop") {  # one chain for each value of the column study
  invisible(loadNamespace("rjags"))
  studies <- split(as.data.frame(study)[c("rat", "t", "weight")], study$study)
  writeBin(unlist(parallel::mclapply(studies, sample_jags, seed = 1, mc.cores = 2)), args[3])
} else {
  package <- c(jags = "rjags", mcmcglmm = "MCMCglmm", rstanarm = "rstanarm")[args[1]]
  invisible(loadNamespace(package))
  sample_chain <- get(paste0("sample_", args[1]))
  writeBin(unlist(parallel::mclapply(1:2, sample_chain, mc.cores = 2)), args[3])
}
