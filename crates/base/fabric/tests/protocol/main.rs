//! What ibsim cannot show, against a stand-in for the devices.

mod counters;
mod discovery;
mod stand_in;
