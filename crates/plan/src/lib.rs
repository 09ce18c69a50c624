//! From a cluster and facts to each node's resources.
