# Rscript clusters.R PEER DATA OUTPUT WARMUP DRAWS: fit children in schools with lme4 or MCMCglmm.
# MCMCglmm runs two chains on two cores, and writes raw doubles as [chain, parameter, draw].
args <- commandArgs(TRUE)
study <- as.data.frame(
  data.table::fread(args[2], colClasses = list(factor = c("school", "child"))))
warmup <- as.integer(args[4])
draws <- as.integer(args[5])

# Return the SDs and the correlation of the 2 x 2 covariance in columns k to k + 3 of variances.
split_covariance <- function(variances, k)
  cbind(sqrt(variances[, k]), sqrt(variances[, k + 3]),
        variances[, k + 1] / sqrt(variances[, k] * variances[, k + 3]))

sample_mcmcglmm <- function(seed) {
  set.seed(seed)
  effect_prior <- list(V = diag(c(0.5, 0.01)), nu = 2)
  prior <- list(R = list(V = 1, nu = 0.002), G = list(G1 = effect_prior, G2 = effect_prior))
  start <- list(G = list(effect_prior$V, effect_prior$V), R = 0.3)
  fit <- MCMCglmm::MCMCglmm(math ~ year, ~ us(1 + year):school + us(1 + year):child, data = study,
                            prior = prior, start = start, nitt = warmup + draws, burnin = warmup,
                            thin = 1, verbose = FALSE, DIC = FALSE, saveX = FALSE, saveZ = FALSE)
  variances <- unclass(fit$VCV)
  cbind(unclass(fit$Sol), split_covariance(variances, 5), split_covariance(variances, 1),
        sqrt(variances[, 9]))
}

if (args[1] == "lme4") {
  control <- lme4::lmerControl(calc.derivs = FALSE)
  fit <- lme4::lmer(math ~ year + (year | school) + (year | child), study, control = control)
  cat(lme4::fixef(fit))
} else {
  invisible(loadNamespace("MCMCglmm"))
  writeBin(unlist(parallel::mclapply(1:2, sample_mcmcglmm, mc.cores = 2)), args[3])
}
