//! What a version holds, and what a release changes.

mod changes;
mod committing;
mod local_calls;
mod nested;
mod own_files;
mod patches;
mod remote_tags;
mod upstreams;

use crate::support::Dir;

const STAGES: [&str; 3] = ["dev", "staging", "prod"];

/// A file of a version of `vpc`.
fn file(version: &str, name: &str) -> String {
    format!("components/terraform/vpc/{version}/{name}")
}

impl Dir {
    /// Promotes a version through some stages, each in a commit that `check` passes.
    #[track_caller]
    fn roll(&self, version: &str, stages: &[&str]) -> &Self {
        for stage in stages {
            self.commit("Before")
                .vend(&format!("promote vpc --to {stage}"))
                .ok();
            assert_eq!(self.on(stage), version);
            self.commit("Promote").vend("check --base HEAD^").ok();
        }
        self
    }

    /// Commits everything, and clones that with an empty cache.
    fn fresh_clone(&self) -> Self {
        self.commit("Before the clone").drop_cache();
        self.beside("clones").run("rm", "-rf clone").ok();
        self.beside("clones")
            .git(&format!("clone -q {} clone", self.path.display()));
        self.beside("clones/clone")
    }

    /// Commits everything, and checks that commit.
    fn check_change(&self) -> crate::support::Run {
        self.commit("Change").vend("check --base HEAD^")
    }

    /// A clone of all but the vendored code, with an empty cache.
    fn clone_without_code(&self) -> Self {
        let clone = self.repository("clone");
        for (name, bytes) in self.tree("") {
            if !name.starts_with("components/") {
                clone.write(&name, bytes);
            }
        }
        clone.drop_cache();
        clone
    }
}
