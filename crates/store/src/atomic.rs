//! Writes that a crash cannot leave half done, and the lock around read-modify-write.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// Write, sync, rename. A file that is replaced keeps its permissions.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, folder_of(path), bytes, true)
}

/// With the temporary file in `scratch` where that can be, so that a kill leaves nothing among committed files.
pub(crate) fn write_via(scratch: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if !path.exists() && create(path, bytes).is_ok() {
        return Ok(());
    }
    match replace(path, scratch, bytes, true) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => write(path, bytes),
        result => result,
    }
}

/// Write, sync, link: a file with no name yet has no folder to sync. Not every file system has such files.
#[cfg(target_os = "linux")]
fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};
    use std::os::fd::AsRawFd;

    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let mut file = File::from(open(folder_of(path), flags, Mode::from(0o666))?);
    file.write_all(bytes)?;
    file.sync_data()?;
    Ok(linkat(CWD, format!("/proc/self/fd/{}", file.as_raw_fd()), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// Without the sync, for files that check themselves and can be made again.
pub(crate) fn write_unsynced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, folder_of(path), bytes, false)
}

fn replace(path: &Path, scratch: &Path, bytes: &[u8], sync: bool) -> io::Result<()> {
    fs::create_dir_all(folder_of(path))?;
    let mut file =
        tempfile::Builder::new().prefix(".unstale-").suffix(".tmp").make_in(scratch, |at| File::create_new(at))?;
    file.write_all(bytes)?;
    if let Ok(old) = fs::metadata(path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    if sync {
        file.as_file().sync_data()?;
    }
    file.persist(path)?;
    Ok(())
}

/// Held until dropped, or until the process dies.
pub struct Lock(File);

impl Lock {
    pub fn take(path: &Path) -> io::Result<Self> {
        let file = File::options().create(true).write(true).truncate(false).open(path)?;
        match file.lock() {
            // Some cluster file systems have no locks. Each write is still atomic there.
            Err(error) if error.kind() != io::ErrorKind::Unsupported => Err(error),
            _ => Ok(Self(file)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A child forked meanwhile shares the descriptor, so closing it would not be enough.
        let _ = self.0.unlock();
    }
}
