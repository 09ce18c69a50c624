//! SSH, delivery of the binary and fan-out.
