//! Archives, unpacked in memory within limits.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};

use ruzstd::decoding::errors::FrameDecoderError;

use super::select::{Item, MAX_BYTES, MAX_DEPTH, MAX_FILES, Tree, too_large};
use crate::model::text::printable;
use crate::model::{Content, Diagnostic, RelPath, Result};

/// The most bytes that may come before a tar entry's content. Long names and attributes are read
/// into memory whole.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// The largest compression window that is accepted, which is twice what `xz -9` needs. The zstd
/// decoder has the same limit built in.
const MAX_WINDOW_MIB: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArchiveFormat {
    Zip,
    Tar(Compression),
    Single(Compression),
}

/// The file suffix of each format. Longer suffixes come first, so that `tar.gz` matches before
/// `gz`.
const SUFFIXES: [(&str, ArchiveFormat); 14] = [
    ("tar.gz", ArchiveFormat::Tar(Compression::Gzip)),
    ("tar.bz2", ArchiveFormat::Tar(Compression::Bzip2)),
    ("tar.xz", ArchiveFormat::Tar(Compression::Xz)),
    ("tar.zst", ArchiveFormat::Tar(Compression::Zstd)),
    ("tgz", ArchiveFormat::Tar(Compression::Gzip)),
    ("tbz2", ArchiveFormat::Tar(Compression::Bzip2)),
    ("txz", ArchiveFormat::Tar(Compression::Xz)),
    ("tzst", ArchiveFormat::Tar(Compression::Zstd)),
    ("tar", ArchiveFormat::Tar(Compression::None)),
    ("zip", ArchiveFormat::Zip),
    ("gz", ArchiveFormat::Single(Compression::Gzip)),
    ("bz2", ArchiveFormat::Single(Compression::Bzip2)),
    ("xz", ArchiveFormat::Single(Compression::Xz)),
    ("zst", ArchiveFormat::Single(Compression::Zstd)),
];

impl ArchiveFormat {
    /// The format that a file name ends in, and the name without that suffix.
    pub fn of(name: &str) -> Option<(Self, &str)> {
        SUFFIXES.iter().find_map(|(suffix, format)| {
            Some((*format, name.strip_suffix(suffix)?.strip_suffix('.')?))
        })
    }

    /// Recognises an archive's format by its first bytes.
    pub fn sniff(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [b'P', b'K', 3, 4, ..] => Some(Self::Zip),
            [0x1f, 0x8b, ..] => Some(Self::Tar(Compression::Gzip)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Tar(Compression::Zstd)),
            _ => (bytes.get(257..262) == Some(b"ustar")).then_some(Self::Tar(Compression::None)),
        }
    }
}

fn decompress<'a>(bytes: &'a [u8], compression: Compression) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match compression {
        Compression::None => Box::new(bytes),
        Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
        Compression::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(bytes)),
        // The decoder counts its own needs too.
        Compression::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(
            bytes,
            true,
            (MAX_WINDOW_MIB + 1) << 10,
        )),
        Compression::Zstd => Box::new(ruzstd::decoding::StreamingDecoder::new(bytes).map_err(
            |error| match error {
                FrameDecoderError::WindowSizeTooBig { .. } => io::ErrorKind::OutOfMemory.into(),
                error => io::Error::other(error),
            },
        )?),
    })
}

/// A reader that fails once it has read its allowance of bytes. `Read::take` would report a clean
/// end instead, which would hide a truncated archive.
struct Rationed<'a, R> {
    reader: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        self.left.set(
            self.left
                .get()
                .checked_sub(length as u64)
                .ok_or(io::ErrorKind::FileTooLarge)?,
        );
        Ok(length)
    }
}

/// The files of one or more archives, in memory.
#[derive(Default)]
pub struct Unpacked {
    items: BTreeMap<RelPath, (Item, Content)>,
    bytes: usize,
    name_bytes: usize,
    count: usize,
}

impl Unpacked {
    /// Unpacks an archive over the files that are here already. `name` is the file name to use if
    /// the archive is a single compressed file, and `what` names the archive in messages.
    pub fn unpack(
        &mut self,
        bytes: &[u8],
        format: ArchiveFormat,
        name: &str,
        what: &str,
    ) -> Result<()> {
        let outcome = match format {
            ArchiveFormat::Zip => self.zip(bytes),
            ArchiveFormat::Tar(compression) => {
                decompress(bytes, compression).and_then(|reader| self.tar(reader))
            }
            ArchiveFormat::Single(compression) => decompress(bytes, compression)
                .and_then(|reader| self.add(name, Item::File, 0, reader)),
        };
        outcome.map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => too_large(what).into(),
            io::ErrorKind::OutOfMemory => {
                Diagnostic::error(format!("{what} needs too much memory to unpack"))
                    .detail(format!(
                        "a compression window has a limit of {MAX_WINDOW_MIB} MiB"
                    ))
                    .hint("ask its owner to compress it with a smaller window")
                    .into()
            }
            _ => Diagnostic::error(format!("cannot unpack {what}: {error}"))
                .hint(
                    "check that the address serves this kind of archive, and tell its owner if it \
                     is damaged",
                )
                .into(),
        })
    }

    fn tar(&mut self, reader: impl Read) -> io::Result<()> {
        // Headers and skipped entries count too, so the limit is also on the stream.
        let in_all = Cell::new(2 * MAX_BYTES as u64);
        let for_entry = Cell::new(MAX_HEADER_BYTES);
        let mut archive = tar::Archive::new(Rationed {
            reader: Rationed {
                reader,
                left: &in_all,
            },
            left: &for_entry,
        });
        for entry in archive.entries()? {
            let entry = entry?;
            for_entry.set(entry.size().saturating_add(MAX_HEADER_BYTES));
            let name = printable(&entry.path_bytes());
            let link = entry
                .link_name_bytes()
                .map(|target| target.into_owned())
                .unwrap_or_default();
            let kind = entry.header().entry_type();
            let mode = entry.header().mode().unwrap_or(0);
            if entry.size() > MAX_BYTES as u64 {
                return Err(io::ErrorKind::FileTooLarge.into());
            } else if kind.is_file() || kind.is_gnu_sparse() || kind.is_contiguous() {
                self.add(&name, Item::File, mode, entry)?;
            } else if kind.is_symlink() {
                self.add(&name, Item::Link, 0, link.as_slice())?;
            } else if kind.is_hard_link() {
                let target =
                    RelPath::new(&printable(&link)).seen_from(&RelPath::new(&name).parent());
                self.add(&name, Item::Link, 0, target.as_str().as_bytes())?;
            }
        }
        // Reading to the end checks the compressed stream's own checksum.
        io::copy(&mut archive.into_inner().reader, &mut io::sink()).map(drop)
    }

    fn zip(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
        if archive.len() > 2 * MAX_FILES
            || archive
                .decompressed_size()
                .is_some_and(|size| size > MAX_BYTES as u128)
        {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            if !entry.is_dir() {
                let name = printable(entry.name_raw()).replace('\\', "/");
                self.add(
                    &name,
                    if entry.is_symlink() {
                        Item::Link
                    } else {
                        Item::File
                    },
                    entry.unix_mode().unwrap_or(0),
                    entry,
                )?;
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &str, item: Item, mode: u32, reader: impl Read) -> io::Result<()> {
        let path = RelPath::new(name);
        if name.starts_with('/') || name.split('/').any(|part| part == "..") || path.is_root() {
            return Err(io::Error::other(format!(
                "the entry {name:?} would land outside the target"
            )));
        }
        let mut bytes = Vec::new();
        let levels = path.segments().count();
        self.bytes += reader
            .take(MAX_BYTES.saturating_sub(self.bytes) as u64 + 1)
            .read_to_end(&mut bytes)?;
        self.count += 1;
        // Each level keeps its own path.
        self.name_bytes += name.len() * levels;
        if self.bytes.max(self.name_bytes) > MAX_BYTES
            || self.count > MAX_FILES
            || levels > MAX_DEPTH + 1
        {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        for dir in path.ancestors() {
            if self
                .items
                .entry(dir)
                .or_insert_with(|| (Item::Dir, Content::plain("")))
                .0
                != Item::Dir
            {
                return Err(io::Error::other(format!(
                    "the entry {name:?} would be written through a link or file"
                )));
            }
        }
        self.items.insert(
            path,
            (
                item,
                Content {
                    bytes: bytes.into(),
                    executable: mode & 0o100 != 0,
                },
            ),
        );
        Ok(())
    }
}

impl Tree for Unpacked {
    fn item(&self, path: &RelPath) -> Result<Option<Item>> {
        Ok(if path.is_root() {
            Some(Item::Dir)
        } else {
            self.items.get(path).map(|(item, _)| *item)
        })
    }

    fn list(&self, dir: &RelPath) -> Result<Vec<(String, Item)>> {
        let below = self
            .items
            .range(dir.clone()..)
            .take_while(|(path, _)| path.as_str().starts_with(dir.as_str()));
        Ok(below
            .filter_map(|(path, (item, _))| {
                Some((
                    path.below(dir)
                        .filter(|name| !name.is_empty() && !name.contains('/'))?
                        .to_owned(),
                    *item,
                ))
            })
            .collect())
    }

    fn read(&self, path: &RelPath) -> Result<Content> {
        Ok(self
            .items
            .get(path)
            .map_or_else(|| Content::plain(""), |(_, content)| content.clone()))
    }
}
