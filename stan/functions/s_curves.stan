/**
 * Data that stop short of the plateau fix a subject's level and slope, and leave (log A, log k, m)
 * on a thin curved ridge. It is straight in these coordinates, which are taken at two times: log f
 * at the later, the log of the gain in log f between them, and k (t - m) at the later.
 *
 * @param u Those three, each as a vector over subjects
 * @param time Each subject's two times
 * @return (log A, log k, m) in the same form; and the log Jacobian, up to a constant
 */
tuple(array[] vector, real) from_ridge(array[] vector u, data array[] vector time, int gompertz) {
  int B = rows(u[1]);
  vector[B] late = gompertz ? -exp(-u[3]) : log_inv_logit(u[3]);  // log f - log A
  vector[B] early = late - exp(u[2]);
  vector[B] log_slope = gompertz ? log(-early) : log1m_exp(early);  // of that, in k (t - m)
  vector[B] k = (u[3] + log_slope - (1 - gompertz) * early) ./ (time[2] - time[1]);
  vector[B] log_k = log(k);
  return ({u[1] - late, log_k, time[2] - u[3] ./ k}, sum(u[2]) - sum(log_slope) - 2 * sum(log_k));
}
