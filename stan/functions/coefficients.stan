// Integration over the coefficients, which are divided into blocks: normally one for each group.
//
// Block b has the cross-products M[b] = W' V^-1 W + prior. Their columns are the block's own
// coefficients, then the coefficients that all blocks share, and then the response. Only lower
// triangles are used. See docs/algebra.md.

/** Return the symmetric M after Gaussian elimination of its columns `first` to `last`. */
matrix eliminate_columns(matrix M, int first, int last) {
  matrix[rows(M), rows(M)] A = M;
  array[rows(M)] int nonzero;  // the rows below the pivot that are not zero in its column
  for (j in first:last) {
    int count = 0;
    for (a in (j + 1):rows(M)) if (A[a, j] != 0) {
      count += 1;
      nonzero[count] = a;
    }
    for (k in 1:count) {
      int b = nonzero[k];
      real ratio = A[b, j] / A[j, j];
      for (i in k:count) A[nonzero[i], b] -= ratio * A[nonzero[i], j];
    }
  }
  return A;
}

/**
 * Return each block's Cholesky factor L, with its column j multiplied by L[j, j], in time linear in
 * the number of blocks.
 *
 * The first `own_count` columns of each factor belong to its block. The later columns of the first
 * factor belong to the shared coefficients and the response.
 */
array[] matrix factorize_blocks(array[] matrix M, int own_count) {
  int P = rows(M[1]);
  array[size(M)] matrix[P, P] factor;
  for (b in 1:size(M)) {
    factor[b] = eliminate_columns(M[b], 1, own_count);
    if (b > 1) for (j in (own_count + 1):P) for (i in j:P)
      if (factor[b, i, j] != 0) factor[1, i, j] += factor[b, i, j];
  }
  factor[1] = eliminate_columns(factor[1], own_count + 1, P - 1);
  return factor;
}

/** Return the log of the Gaussian integral over all coefficients, up to a constant. */
real integrate_coefficients(array[] matrix factor, int own_count) {
  int P = rows(factor[1]);
  real total = factor[1, P, P];
  for (b in 1:size(factor)) for (j in 1:(b == 1 ? P - 1 : own_count)) total += log(factor[b, j, j]);
  return -0.5 * total;
}

/**
 * Return an exact draw of the coefficients: each block's own in turn, and then the shared ones.
 *
 * The draw is conditional on the values of the last coefficients, which are `known`.
 */
vector coefficients_rng(array[] matrix factor, int own_count, vector known) {
  int P = rows(factor[1]);
  int unknown_count = P - 1 - rows(known);
  vector[(size(factor) - 1) * own_count + P - 1] beta;
  vector[P - 1] block_beta;  // its shared part is drawn with the first block
  for (b in 1:size(factor)) {
    int j = b == 1 ? P - 1 : own_count;
    while (j > 0) {
      if (j > unknown_count) {
        block_beta[j] = known[j - unknown_count];
      } else {
        real remainder = factor[b, P, j] + sqrt(factor[b, j, j]) * std_normal_rng();
        for (i in (j + 1):(P - 1)) remainder -= factor[b, i, j] * block_beta[i];
        block_beta[j] = remainder / factor[b, j, j];
      }
      beta[(j > own_count ? size(factor) - 1 : b - 1) * own_count + j] = block_beta[j];
      j -= 1;
    }
  }
  return beta;
}
