//! glibc keeps ever larger freed blocks for itself, which adds a tenth to the peak on a large trace.

/// Has it give back each block of several megabytes.
#[allow(unsafe_code, reason = "no safe call sets this")]
pub(super) fn release_large_blocks() {
    const LARGE: libc::c_int = 4 << 20;
    for threshold in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it takes two integers, and holds the allocator's lock while it sets them.
        unsafe { libc::mallopt(threshold, LARGE) };
    }
}
