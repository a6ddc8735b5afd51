//! Makes many commits quickly.

use std::fmt::Write;

use crate::support::Dir;

/// Commits on top of `main`, as `git fast-import` takes them.
#[derive(Default)]
pub struct Commits {
    stream: String,
    count: usize,
    forces_full_read: bool,
}

impl Commits {
    /// Each also points a symlink elsewhere, after which vend resolves every stack anew.
    pub fn forcing_full_reads() -> Self {
        Self {
            forces_full_read: true,
            ..Self::default()
        }
    }

    pub fn add(&mut self, files: impl IntoIterator<Item = (String, String)>) {
        let time = 1_700_000_000 + self.count;
        let stream = &mut self.stream;
        let _ = write!(
            stream,
            "commit refs/heads/main\ncommitter T <t@example.invalid> {time} +0000\ndata 1\nx\n"
        );
        if self.count == 0 {
            stream.push_str("from refs/heads/main^0\n");
        }
        for (path, text) in files {
            let _ = write!(stream, "M 644 inline {path}\ndata {}\n{text}\n", text.len());
        }
        if self.forces_full_read {
            let _ = write!(stream, "M 120000 inline link.txt\ndata 10\n{time}\n");
        }
        self.count += 1;
    }

    /// Packs them as a clone would have them, and checks the last one out.
    pub fn import(self, repository: &Dir) {
        repository.write(".git/stream", self.stream);
        let script =
            "git fast-import --quiet < .git/stream && git repack -qadf && git reset -q --hard";
        repository.run("sh", &format!("-c \"{script}\"")).ok();
    }
}
