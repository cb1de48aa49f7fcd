//! Where Tapetum keeps what it can make again.

use std::path::PathBuf;

/// The folder for downloads, unpacked archives and spilled pixels: `TAPETUM_HOME` if that is set, else
/// `tapetum` in the user's cache folder.
pub fn cache_folder() -> PathBuf {
    match std::env::var_os("TAPETUM_HOME") {
        Some(home) if !home.is_empty() => home.into(),
        _ => dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("tapetum"),
    }
}
