#![allow(unsafe_code)]

/// Lets the sweeps go first. On Linux it holds for this thread and those that it starts, and not for the process.
pub fn lower_for_this_thread() {
    // SAFETY: it takes no pointer. If it fails, the priority stays, which is harmless.
    unsafe { nix::libc::nice(10) };
}
