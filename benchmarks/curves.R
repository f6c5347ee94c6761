# Rscript curves.R MODEL DATA: print nlme's fixed effects for MODEL, which is ar1 or logistic.
args <- commandArgs(TRUE)
library(nlme)
study <- read.csv(args[2])
if (args[1] == "ar1") {
  study$t <- study$day - 22
  fit <- lme(weight ~ t, study, ~ t | rat, corCAR1(form = ~ t | rat),
             control = lmeControl(opt = "optim", apVar = FALSE))
} else {
  study$strain <- factor(study$strain)
  strain_effects <- rep(0, nlevels(study$strain) - 1)
  # a is the log asymptote, k the log rate, and m the time of the inflection.
  fit <- nlme(od ~ exp(a) / (1 + exp(-exp(k) * (hour - m))), study, a + k + m ~ strain,
              a + k + m ~ 1, groups = ~ well,
              start = c(0, strain_effects, log(0.5), strain_effects, 10, strain_effects),
              control = nlmeControl(apVar = FALSE, returnObject = TRUE))
}
cat(fixef(fit))
