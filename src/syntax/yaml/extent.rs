//! How large a value is once aliases, includes and imports are written out. They share memory, so a
//! small file can stand for more than could ever be walked.

pub const MAX_NESTING: usize = 100;
const MAX_VALUES: u32 = 2_000_000;
const MAX_TEXT_BYTES: u32 = 256 << 20;

/// A value's size with everything written out.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    values: u32,
    text_bytes: u32,
    depth: u32,
}

impl Extent {
    pub fn of_text(text: &str) -> Self {
        Self {
            values: 1,
            text_bytes: u32::try_from(text.len()).unwrap_or(u32::MAX),
            depth: 0,
        }
    }

    pub fn beside(self, other: Self) -> Self {
        Self {
            values: self.values.saturating_add(other.values),
            text_bytes: self.text_bytes.saturating_add(other.text_bytes),
            depth: self.depth.max(other.depth),
        }
    }

    pub fn around(children: impl Iterator<Item = Self>) -> Self {
        let all = children.fold(Self::of_text(""), Self::beside);
        Self {
            depth: all.depth + 1,
            ..all
        }
    }

    /// The limit that this is past, if any.
    pub fn excess(self) -> Option<String> {
        if self.values > MAX_VALUES {
            Some(format!("{MAX_VALUES} values"))
        } else if self.text_bytes > MAX_TEXT_BYTES {
            Some(format!("{} MiB of text", MAX_TEXT_BYTES >> 20))
        } else {
            (self.depth as usize > MAX_NESTING + 1).then(|| format!("{MAX_NESTING} levels"))
        }
    }
}
