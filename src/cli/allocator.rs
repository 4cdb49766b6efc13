//! Tunes glibc's allocator. By default it keeps ever larger freed blocks for itself, which adds a
//! tenth to the peak memory on a large trace.

/// A freed block of at least this size goes back to the system.
const LARGE_BLOCK_BYTES: libc::c_int = 4 << 20;

/// Makes glibc give back each large block as soon as it is freed.
#[allow(unsafe_code, reason = "no safe call sets this")]
pub(super) fn release_large_blocks() {
    for threshold in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: `mallopt` takes two integers, and holds the allocator's lock while it sets them.
        unsafe { libc::mallopt(threshold, LARGE_BLOCK_BYTES) };
    }
}
