//! Watches a cluster and its fabric.
