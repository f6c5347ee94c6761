// Integration over the random effects of marginal.stan, one level at a time: subjects first, and
// then nested clusters from the innermost. A unit is a subject or a cluster. See docs/algebra.md.
// A block's downdate is the sum of U' U, by which its W' V^-1 W decreases.
//
// The variables `zero` and `one` have the type of a parameter. That saves an autodiff node for each
// element that they fill, and a second compilation of the functions that they are passed to.

/**
 * Integrate out the K effects of every unit of one level.
 *
 * Return each block's downdate; if `has_parent`, the first two rows of each unit's
 * Z' V^-1 [W Z] under the new V; and the sum of the log determinants of the conditional precisions.
 *
 * @param ZW The units' Z' V^-1 [W Z] stacked, each multiplied by the `variance` of its group
 * @param precision, spread The effects' prior precision is `precision / spread[group]^2`
 * @param group, pattern_size Each unit's group, and its pattern_size as in marginal.stan
 * @param block_size The number of units in each block
 * @param own_count The number of leading columns of W that are zero for a contrast
 */
tuple(array[] matrix, matrix, real) integrate_level(
    matrix ZW, vector variance, matrix precision, vector spread, data array[] int group,
    data array[] int pattern_size, data array[] int block_size, int own_count, int has_parent) {
  int K = rows(precision);
  int Z_count = K > 0 ? K : 2;            // with no effects, Z is still a line
  int Q = cols(ZW) - Z_count;
  int column_count = Q + 2 * has_parent;  // a parent's Z is the first two columns of this one
  real zero = 0;
  array[size(block_size)] matrix[column_count, column_count] downdate;
  matrix[2 * has_parent * size(group), column_count] line_ZW;
  real log_det = 0;

  matrix[K, K] L;  // L L' is the effects' conditional precision, multiplied by variance^2
  vector[K] inverse_diagonal;
  int unit = 0;
  for (b in 1:size(block_size)) {
    matrix[K * block_size[b], column_count] U = rep_matrix(zero, K * block_size[b], column_count);
    int mean_start;  // the row of U before those of the current pattern's mean
    for (i in 1:block_size[b]) {
      int ZW_start = Z_count * unit;
      int U_start = K * (i - 1);
      unit += 1;
      int g = group[unit];
      int is_mean = pattern_size[unit] > 0;
      if (is_mean) {
        real prior_weight = square(variance[g] / spread[g]);
        real inverse_root_determinant = 1;
        for (k in 1:K) for (a in k:K) {
          real entry = variance[g] * ZW[ZW_start + k, Q + a];
          if (precision[a, k] != 0) entry += prior_weight * precision[a, k];
          for (m in 1:(k - 1)) entry -= L[a, m] * L[k, m];
          if (a == k) inverse_diagonal[k] = inv_sqrt(entry);
          else L[a, k] = entry * inverse_diagonal[k];
        }
        for (k in 1:K) inverse_root_determinant *= variance[g] * inverse_diagonal[k];
        log_det -= 2 * pattern_size[unit] * log(inverse_root_determinant);
        mean_start = U_start;
      }

      int first = is_mean ? 1 : own_count + 1;
      int last = is_mean ? column_count : Q;
      for (k in 1:K) for (q in first:last) {
        real entry = ZW[ZW_start + k, q];
        for (m in 1:(k - 1)) entry -= L[k, m] * U[U_start + m, q];
        U[U_start + k, q] = entry * inverse_diagonal[k];
      }
      if (has_parent) for (q in first:last) for (a in 1:2) {
        real entry = ZW[ZW_start + a, q] / variance[g];
        for (k in 1:K) entry -= U[mean_start + k, Q + a] * U[U_start + k, q];
        line_ZW[2 * (unit - 1) + a, q] = entry;
      }
    }
    downdate[b] = sum_outer_products(U);
  }
  return (downdate, line_ZW, log_det);
}

/**
 * Return the stacked Z' V^-1 [W Z] of `cluster_count` clusters, from their members' `line_ZW`.
 *
 * @param first, last The range of this level's memberships
 * @param member, cluster, loading, member_count All memberships, as in marginal.stan
 */
matrix sum_members(matrix line_ZW, int cluster_count, int first, int last, data array[] int member,
                   data array[] int cluster, data array[] real loading,
                   data array[] int member_count, int own_count) {
  int Q = cols(line_ZW) - 2;
  real zero = 0;
  matrix[2 * cluster_count, Q + 2] ZW = rep_matrix(zero, 2 * cluster_count, Q + 2);
  for (m in first:last) for (a in 1:2) {
    int cluster_row = 2 * (cluster[m] - 1) + a;
    int member_row = 2 * (member[m] - 1) + a;
    for (q in (member_count[m] > 0 ? 1 : own_count + 1):Q)
      ZW[cluster_row, q] += loading[m] * line_ZW[member_row, q];
    if (member_count[m] > 0) for (q in (Q + 1):(Q + 2))
      ZW[cluster_row, q] += member_count[m] * line_ZW[member_row, q];
  }
  return ZW;
}

/**
 * Integrate out the units of `level`, which is 1 for subjects, and then every level above it.
 *
 * Return the totals over those levels of each block's downdate, and of the log determinants.
 * The first five arguments are those of integrate_level, and the others are as in marginal.stan.
 */
tuple(array[] matrix, real) integrate_levels(
    matrix ZW, vector variance, matrix precision, vector spread, data array[] int group, int level,
    array[] matrix level_precision, data array[] int pattern_size, data array[,] int block_size,
    data array[] int first_membership, data array[] int member, data array[] int cluster,
    data array[] real loading, data array[] int member_count, int own_count) {
  int has_parent = level < size(block_size);
  int Q = cols(ZW) - (rows(precision) > 0 ? rows(precision) : 2);
  array[size(block_size[level])] matrix[Q + 2 * has_parent, Q + 2 * has_parent] downdate;
  matrix[2 * has_parent * size(group), Q + 2 * has_parent] line_ZW;
  real log_det;
  (downdate, line_ZW, log_det) = integrate_level(
    ZW, variance, precision, spread, group, pattern_size, block_size[level], own_count, has_parent);
  if (!has_parent) return (downdate, log_det);

  int cluster_count = sum(block_size[level + 1]);
  int higher_count = Q + 2 * (level + 1 < size(block_size));
  array[size(downdate)] matrix[higher_count, higher_count] higher_downdate;
  real higher_log_det;
  vector[1] one;
  one[1] = 1;
  (higher_downdate, higher_log_det) = integrate_levels(
    sum_members(line_ZW, cluster_count, first_membership[level], first_membership[level + 1] - 1,
                member, cluster, loading, member_count, own_count),
    one, level_precision[level], one, rep_array(1, cluster_count), level + 1, level_precision,
    pattern_size[(size(group) + 1):], block_size, first_membership, member, cluster, loading,
    member_count, own_count);
  for (b in 1:size(downdate)) for (q in 1:Q) for (a in q:Q)
    downdate[b, a, q] += higher_downdate[b, a, q];
  return (downdate, log_det + higher_log_det);
}
