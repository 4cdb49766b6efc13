//! Ctrl-C, `kill` and a hang-up end the run cleanly, unless the caller chose to ignore them.

const INTERRUPTED: i32 = 130;

/// Call before any thread starts, since threads inherit what is blocked.
pub(super) fn handle() {
    #[cfg(unix)]
    block_ignored();
    // Without the handler, an interrupt still spares outputs, and leaves only a hidden file.
    let _ = ctrlc::set_handler(|| crate::disk::abandon_and_exit(INTERRUPTED));
}

/// The handler takes over all three signals, so one that `nohup` set to be ignored is blocked instead.
#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe call tells whether a signal is ignored")]
fn block_ignored() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: both are plain C structs, valid as zeros; the calls write only into them, and take null elsewhere.
        unsafe {
            let (mut action, mut blocked): (libc::sigaction, libc::sigset_t) = std::mem::zeroed();
            if libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
            {
                libc::sigemptyset(&mut blocked);
                libc::sigaddset(&mut blocked, signal);
                libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, std::ptr::null_mut());
            }
        }
    }
}
