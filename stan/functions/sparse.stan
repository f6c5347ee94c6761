/** A matrix in compressed rows (entries, their columns, and where rows start) times x. */
vector sparse_times(data tuple(vector, array[] int, array[] int) map, vector x) {
  return csr_matrix_times_vector(size(map.3) - 1, rows(x), map.1, map.2, map.3, x);
}
