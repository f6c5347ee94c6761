# Rscript lines.R STUDIES OUTPUT: fit a random-slope line to each study with lme4, and write the
# differences between its groups in level at time 0 and in slope, with their standard errors.
suppressMessages({library(data.table); library(lme4)})
paths <- commandArgs(TRUE)
fit_study <- function(rows) {
  fit <- suppressWarnings(suppressMessages(lmer(
    response ~ group * time + (time | id), rows, control = lmerControl(calc.derivs = FALSE))))
  list(contrast = c("level", "slope"), estimate = fixef(fit)[c(2, 4)],
       se = sqrt(diag(as.matrix(vcov(fit, correlation = FALSE))))[c(2, 4)])
}
studies <- split(fread(paths[1]), by = "study")
fits <- parallel::mclapply(studies, fit_study, mc.cores = parallel::detectCores())
fwrite(rbindlist(fits, idcol = "study"), paths[2])
