//! Real OpenSM on ibsim, with the standard tools as the oracle.

mod changes;
mod dumps;
mod faults;
mod harness;
mod opensm;
mod oracle;
mod page;
mod serve;
mod simulation;
mod watching;
