//! The web page in real Chromium, and UFM's routes, both from a real `serve` on a simulated fabric.

mod browser;
mod finding;
mod large;
mod safety;
mod signing;
mod silences;
mod site;
mod slurm;
mod story;
mod ufm;
mod unseen;
