//! Practice clusters on one machine.
