//! How this process was told to treat signals.
#![allow(unsafe_code)]

/// True under `nohup`. Ask before a handler is installed.
pub fn ignores_hang_up() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
