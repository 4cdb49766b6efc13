//! Ctrl-C, `kill` and a hang-up end the run cleanly, unless the caller chose to ignore them.

/// The exit status that shells give a process that Ctrl-C ended: 128 plus the number of SIGINT.
const INTERRUPTED: i32 = 130;

/// Installs the handler, which removes unfinished outputs and exits. Call this before any thread
/// starts, since threads inherit the set of blocked signals.
pub(super) fn handle() {
    #[cfg(unix)]
    block_ignored();
    // A failure can be ignored. Without the handler, an interrupt still spares earlier outputs, and
    // leaves only a hidden temporary file.
    let _ = ctrlc::set_handler(|| crate::disk::abandon_and_exit(INTERRUPTED));
}

/// Blocks each signal that the caller, such as `nohup`, set to be ignored. The handler takes over
/// all three signals, and would otherwise make such a signal end the run after all.
#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe call tells whether a signal is ignored")]
fn block_ignored() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: `action` and `blocked` are plain C structs, which are valid as zeros. The calls
        // write only into those two, and accept null for their other pointers.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            let mut blocked: libc::sigset_t = std::mem::zeroed();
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
