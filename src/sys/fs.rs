//! File operations whose errors name the path.

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use super::{interrupt, platform};
use crate::model::{Content, Diagnostic, Error, RelPath, Result};

pub fn failure(action: &str, path: &Path, error: &io::Error) -> Error {
    let hint = match error.kind() {
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            "check the permissions of the file and its folder"
        }
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            "free some disk space and run the command again"
        }
        _ => "check the path and run the command again",
    };
    Diagnostic::error(format!("cannot {action} {}: {error}", path.display()))
        .hint(hint)
        .into()
}

/// Puts the action and the path into an I/O error.
pub trait AtPath<T> {
    fn at(self, action: &str, path: &Path) -> Result<T>;

    /// Like `at`, but a path that is not there is no error.
    fn if_present(self, action: &str, path: &Path) -> Result<Option<T>>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| failure(action, path, &error))
    }

    fn if_present(self, action: &str, path: &Path) -> Result<Option<T>> {
        match self {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            other => other.map(Some).at(action, path),
        }
    }
}

/// The regular file at `path`, if there is one.
pub fn read(path: &Path) -> Result<Option<Content>> {
    // Opening a pipe or a device could block for ever, so look first.
    let Some(metadata) = fs::metadata(path)
        .if_present("read", path)?
        .filter(fs::Metadata::is_file)
    else {
        return Ok(None);
    };
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    fs::File::open(path)
        .and_then(|file| file.take(u64::MAX).read_to_end(&mut bytes))
        .at("read", path)?;
    Ok(Some(Content {
        bytes: bytes.into(),
        executable: platform::is_executable(&metadata),
    }))
}

/// The text of the regular file at `path`, if there is one.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let Some(content) = read(path)? else {
        return Ok(None);
    };
    Ok(Some(
        content
            .text(&RelPath::new(&path.to_string_lossy()))?
            .to_owned(),
    ))
}

/// Writes a file that does not exist yet.
pub fn write_new(path: &Path, content: &Content) -> io::Result<fs::File> {
    let mut file = platform::create_new(path, content.executable)?;
    file.write_all(&content.bytes)?;
    Ok(file)
}

pub fn create(path: &Path, content: &Content) -> Result<()> {
    write_new(path, content).map(drop).at("write", path)
}

/// Waits until a folder's entries are on the disk, where its file system offers that.
pub fn sync_dir(dir: &Path) -> Result<()> {
    match platform::open_dir(dir).and_then(|dir| dir.sync_all()) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::InvalidInput | ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        other => other.at("sync", dir),
    }
}

pub fn create_dirs(path: &Path) -> Result<()> {
    fs::create_dir_all(path).at("create", path)
}

/// Removes a file, link or whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path).if_present("remove", path)? {
        Some(metadata) if metadata.is_dir() => fs::remove_dir_all(path).at("remove", path),
        Some(_) => fs::remove_file(path).at("remove", path),
        None => Ok(()),
    }
}

/// Writes a file so that readers see all of it or none.
pub fn publish(path: &Path, bytes: &[u8]) -> Result<()> {
    let dir = path.parent().unwrap_or(path);
    create_dirs(dir)?;
    let mut file = tempfile::Builder::new()
        .make_in(dir, |path| platform::create_new(path, false))
        .at("write in", dir)?;
    file.write_all(bytes).at("write", path)?;
    file.persist(path)
        .map(drop)
        .map_err(|error| error.error)
        .at("write", path)
}

/// A temporary folder that only this user can enter. It goes when this is dropped, or on Ctrl-C.
pub struct ScratchDir(tempfile::TempDir);

impl ScratchDir {
    pub fn new() -> Result<Self> {
        let mut owned = interrupt::owned();
        let dir = tempfile::Builder::new()
            .prefix("vend-")
            .permissions(platform::private_folder())
            .tempdir()
            .at("create a folder in", &std::env::temp_dir())?;
        owned.folders.push(dir.path().to_owned());
        Ok(Self(dir))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for ScratchDir {
    fn drop(&mut self) {
        // Removed under the lock, so that an interrupt cannot exit halfway through.
        let mut owned = interrupt::owned();
        let _ = fs::remove_dir_all(self.path());
        owned.folders.retain(|folder| folder != self.path());
    }
}
