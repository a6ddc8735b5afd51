//! The one place where bytes become text.

use super::{Diagnostic, Location, RelPath, Result};

/// What some editors put at the start of a UTF-8 file.
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A file's bytes as text. Anything but UTF-8 is refused, with the file's name.
#[expect(clippy::disallowed_methods, reason = "this is the one place")]
pub fn decode<'a>(path: &RelPath, bytes: &'a [u8]) -> Result<&'a str> {
    std::str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()]
            .split(|byte| *byte == b'\n')
            .count();
        Diagnostic::error("the file is not valid UTF-8")
            .at(Location::line(path, line as u32))
            .hint("save it as UTF-8")
            .into()
    })
}

pub fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
}

/// Bytes that are no file's content, and have no encoding to hold them to: what a program prints,
/// or a name in git or an archive.
#[expect(clippy::disallowed_methods, reason = "this is the one place")]
pub fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_byte_is_refused_with_its_file_and_line() {
        for (bytes, place) in [
            (&b"\xff\xfea\0"[..], "a.yaml:1"),
            (b"a: 1\n# caf\xe9\n", "a.yaml:2"),
        ] {
            let error = decode(&RelPath::new("a.yaml"), bytes).unwrap_err();
            assert_eq!(
                error.diagnostics[0].location.as_ref().unwrap().to_string(),
                place
            );
        }
    }
}
