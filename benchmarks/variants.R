# Rscript variants.R VARIANT DATA OUTPUT WARMUP DRAWS PRIORS: sample VARIANT with JAGS.
# It runs two chains on two cores, and writes raw doubles as [chain, parameter, draw].
# PRIORS holds the two arguments of each of rats' priors in turn, separated by commas.
args <- commandArgs(TRUE)
variant <- args[1]
study <- read.csv(args[2])
prior_arguments <- matrix(as.numeric(strsplit(args[6], ",")[[1]]), ncol = 2, byrow = TRUE)
data <- list(y = study$weight, t = study$day, id = study$rat, N = nrow(study), J = max(study$rat),
             p = prior_arguments)

# Return the JAGS statement that gives the parameter name the prior in row k of p.
format_half_t <- function(name, k)
  sprintf("%s ~ dt(0, pow(p[%d, 2], -2), p[%d, 1]) T(0, )", name, k, k)
format_normal <- function(name, k)
  sprintf("%s ~ dnorm(p[%d, 1], pow(p[%d, 2], -2))", name, k, k)

if (variant %in% c("gompertz", "logistic")) {
  fraction <- if (variant == "gompertz") "exp(-decay[i])" else "1 / (1 + decay[i])"
  # LKJ(2) through partial correlations; each effect is normal given the earlier ones.
  statements <- c(
    "for (i in 1:N) { decay[i] <- exp(-exp(b[id[i], 2]) * (t[i] - b[id[i], 3]))",
    sprintf("  y[i] ~ dnorm(exp(b[id[i], 1]) * %s, pow(sigma, -2)) }", fraction),
    "for (k in 1:3) { u[k] ~ dbeta(shape[k], shape[k]); c[k] <- 2 * u[k] - 1",
    "  s[k] ~ dnorm(0, pow(p[3 + k, 2], -2)) T(0, ) }",
    "for (j in 1:J) { b[j, 1] ~ dnorm(mu[1], pow(s[1], -2)); z1[j] <- (b[j, 1] - mu[1]) / s[1]",
    "  b[j, 2] ~ dnorm(mu[2] + s[2] * c[1] * z1[j], 1 / (s[2]^2 * (1 - c[1]^2)))",
    "  z2[j] <- ((b[j, 2] - mu[2]) / s[2] - c[1] * z1[j]) / sqrt(1 - c[1]^2)",
    "  b[j, 3] ~ dnorm(mu[3] + s[3] * (c[2] * z1[j] + c[3] * sqrt(1 - c[2]^2) * z2[j]),",
    "                  1 / (s[3]^2 * (1 - c[2]^2) * (1 - c[3]^2))) }",
    format_normal("mu[1]", 1), format_normal("mu[2]", 2), format_normal("mu[3]", 3),
    format_half_t("sigma", 7),
    "out <- c(exp(mu[1]), exp(mu[2]), mu[3], s, sigma)")
  data$shape <- c(2.5, 2.5, 2)
  start <- c(log(400), log(0.15), 18)
  inits <- list(mu = start, b = matrix(start, data$J, 3, byrow = TRUE), s = c(0.1, 0.1, 1))
} else {
  data$t <- study$day - 22
  likelihood <- "y[i] ~ dnorm(m[i], pow(sigma, -2))"
  extra_statements <- "u ~ dbeta(1, 1); r <- 2 * u - 1"
  inits <- list(mu = c(240, 6), s = c(14, 0.5), sigma = 6)
  if (variant == "birats-robust") {
    likelihood <- "y[i] ~ dt(m[i], pow(sigma, -2), nu)"
    extra_statements <- c(extra_statements, "nu ~ dgamma(2, 0.1) T(2, )")
  } else if (variant == "censored") {
    likelihood <- c(likelihood, "is_above[i] ~ dinterval(y[i], 150)")
    data$is_above <- as.integer(study$weight > 150)
    data$y[!data$is_above] <- NA
    inits$y <- ifelse(data$is_above, NA, 145)
  } else {
    # Add a row, with a missing weight, for the first visit that each dropout missed.
    last_rows <- study[!duplicated(study$rat, fromLast = TRUE) & study$day < 36, ]
    data$ybar <- mean(study$weight)
    data$is_dropout <- c(rep(0, nrow(study)), rep(1, nrow(last_rows)))
    data$at_risk <- c(which(duplicated(study$rat)), nrow(study) + seq_len(nrow(last_rows)))
    data$y <- c(data$y, rep(NA, nrow(last_rows)))
    data$t <- c(data$t, last_rows$day + 7 - 22)
    data$id <- c(data$id, last_rows$rat)
    data$N <- length(data$y)
    extra_statements <- c(
      "r <- 0; a ~ dnorm(0, 0.04)",
      "for (i in at_risk) { is_dropout[i] ~ dbern(ilogit(a - 0.02 * (y[i] - ybar))) }")
  }
  statements <- c(
    "for (i in 1:N) { m[i] <- level[id[i]] + slope[id[i]] * t[i]", likelihood, "}",
    "for (j in 1:J) { level[j] ~ dnorm(mu[1], pow(s[1], -2))",
    "  slope[j] ~ dnorm(mu[2] + r * s[2] / s[1] * (level[j] - mu[1]), 1 / (s[2]^2 * (1 - r^2))) }",
    format_normal("mu[1]", 1), format_normal("mu[2]", 2), format_half_t("s[1]", 3),
    format_half_t("s[2]", 4), format_half_t("sigma", 5), extra_statements,
    "out <- c(mu[2], s[2], sigma)")
}

invisible(loadNamespace("rjags"))
sample_chain <- function(seed) {
  inits <- c(inits, .RNG.name = "base::Mersenne-Twister", .RNG.seed = seed)
  code <- textConnection(c("model {", statements, "}"))
  model <- rjags::jags.model(code, data, inits, n.adapt = as.integer(args[4]), quiet = TRUE)
  as.matrix(rjags::coda.samples(model, "out", as.integer(args[5]), progress.bar = "none"))
}
writeBin(unlist(parallel::mclapply(1:2, sample_chain, mc.cores = 2)), args[3])
