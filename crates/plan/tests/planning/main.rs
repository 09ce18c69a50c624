//! Facts go in, and files and refusals come out.

mod basics;
mod monitoring;
mod network;
mod scene;
mod scheduling;
mod storage;
