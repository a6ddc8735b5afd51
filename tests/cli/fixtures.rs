//! Projects that many tests start from.

use serde_json::Value;

use crate::support::{Dir, Run};

pub const A: &str = "1.9.0";
pub const B: &str = "1.10.0";
pub const C: &str = "2.0.0";

pub const ATMOS: &str = "base_path: ./\ncomponents: {terraform: {base_path: components/terraform, \
                         auto_generate_backend_file: true}}\nstacks: {base_path: stacks, \
                         included_paths: ['*/*'], excluded_paths: ['catalog/*']}\n";
pub const S3: &str = "terraform: {backend_type: s3, backend: {s3: {bucket: b, key: s.tfstate}}}\n";

/// A manifest with one source, given as the entries of a flow map.
pub fn manifest(sources: &[&str]) -> String {
    sources
        .iter()
        .fold("spec:\n  sources:\n".to_owned(), |text, source| {
            format!("{text}    - {{{source}}}\n")
        })
}

impl Dir {
    /// Stacks such as `dev/a`, each pinned to a version of `vpc`, with folders for A, B and C.
    pub fn staged(pins: &[(&str, &str)]) -> Self {
        let project = Self::project();
        for version in [A, B, C] {
            project.folder(version);
        }
        for (stack, version) in pins {
            project.pin(stack, version);
        }
        project
    }

    pub fn three_stages() -> Self {
        Self::staged(&[("dev/a", A), ("staging/a", A), ("prod/a", A)])
    }

    pub fn folder(&self, version: &str) -> &Self {
        self.write(
            &format!("components/terraform/vpc/{version}/main.tf"),
            format!("# {version}\n"),
        )
    }

    /// Writes a stack, or edits its pin by hand.
    pub fn pin(&self, stack: &str, version: &str) -> &Self {
        self.write(
            &format!("stacks/{stack}.yaml"),
            format!(
                "components:\n  terraform:\n    vpc:\n      metadata:\n        component: \
                 vpc/{version}\n"
            ),
        )
    }

    /// Promotes each version into each stage.
    #[track_caller]
    pub fn take(&self, stages: &[&str], versions: &[&str]) -> &Self {
        for (version, stage) in versions
            .iter()
            .flat_map(|version| stages.iter().map(move |stage| (version, stage)))
        {
            self.vend(&format!("promote vpc@{version} --to {stage}"))
                .ok();
        }
        self
    }

    pub fn instances(&self) -> Vec<Value> {
        self.vend("status --format json").json()["instances"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// The versions of a stage's instances.
    pub fn on(&self, stage: &str) -> String {
        let instances = self
            .instances()
            .into_iter()
            .filter(|instance| instance["stage"] == stage);
        instances
            .map(|instance| instance["version"].as_str().unwrap_or("-").to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Runs a command that must change no file.
    #[track_caller]
    pub fn reads(&self, line: &str) -> Run {
        let before = self.tree("");
        let run = self.vend(line);
        assert!(
            before == self.tree(""),
            "`{line}` changed files:\n{}",
            self.git("status --short")
        );
        run
    }

    /// Runs a command that must exit with 1, give this `cause`, say what to do next, and change no
    /// file.
    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) -> Run {
        self.reads(line).exits(1).says(cause).says("hint: ")
    }

    /// A repository beside the project with `vpc` at A, B and C, and a manifest for it at A.
    pub fn upstream(&self) -> Self {
        let upstream = self.repository("upstream");
        for version in [A, B, C] {
            upstream
                .write("vpc/main.tf", format!("# {version}\n"))
                .write("vpc/README.md", "vpc\n")
                .release(version);
        }
        let source = format!(
            "source: 'git::{}//vpc?ref={{{{.Version}}}}'",
            upstream.path.display()
        );
        self.write(
            "vendor.yaml",
            manifest(&[&format!(
                "component: vpc, {source}, version: {A}, targets: \
                 ['components/terraform/vpc/{{{{.Version}}}}']"
            )]),
        );
        upstream
    }

    /// Three stages on A, vendored from an upstream repository.
    pub fn vendored() -> (Self, Self) {
        let project = Self::three_stages();
        let upstream = project.remove("components").upstream();
        project.vend("pull").ok();
        (project, upstream)
    }

    /// A repository with `vpc` and `db` at each tag, which stands in for `github.com/acme/modules`.
    pub fn modules(&self, tags: &[&str]) -> Self {
        let upstream = self.repository("modules");
        for tag in tags {
            upstream
                .write("vpc/main.tf", format!("# {tag}\n"))
                .write("db/main.tf", "")
                .release(tag);
        }
        self.git(&format!(
            "config --global url.file://{}.insteadOf https://github.com/acme/modules",
            upstream.path.display()
        ));
        upstream
    }

    pub fn drop_cache(&self) -> &Self {
        self.vend("cache clean").ok();
        self
    }
}

/// Entries as (name, content), where content that starts with `->` is a link. Names are not
/// checked.
pub fn tar(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_mode(if name.ends_with(".sh") { 0o755 } else { 0o644 });
        let link = content.strip_prefix("->");
        if let Some(target) = link {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name_literal(target).unwrap();
        }
        let data = if link.is_some() { "" } else { content };
        header.set_size(data.len() as u64);
        header.set_cksum();
        builder.append(&header, data.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn tgz(entries: &[(&str, &str)]) -> Vec<u8> {
    gzip(&tar(entries))
}
