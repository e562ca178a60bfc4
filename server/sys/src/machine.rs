//! The machine itself.

use std::ffi::CStr;

/// What `hostname` prints.
pub fn name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length leaves the buffer's last NUL alone.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
    if name.is_empty() { "localhost".into() } else { name.into() }
}
