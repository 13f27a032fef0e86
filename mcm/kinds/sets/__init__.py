"""Collections of sets: N x n x D arrays, in which the order of a set's n rows means nothing."""
