//! Receipts, and lockstep on what was applied.

mod audit;
mod branch;
mod by_default;
mod forge;
mod one_pipeline;
mod rule;

use crate::support::Dir;

const REQUIRED: &str = "stages: [{name: dev, require_applied: true}, {name: staging, \
                        require_applied: true}, {name: prod, require_applied: true}]\n";

impl Dir {
    /// Promotes `vpc` to a version, and commits that.
    fn move_to(&self, stage: &str, version: &str) -> &Self {
        self.vend(&format!("promote vpc@{version} --to {stage}"))
            .ok();
        self.commit("Promote")
    }

    fn apply(&self, selection: &str) -> &Self {
        self.vend(&format!("applied {selection}")).ok();
        self
    }

    /// Pushes main to a new bare repository, and gives that.
    fn with_origin(&self) -> Self {
        let origin = self.beside("origin.git");
        origin.git("init -q --bare -b main");
        self.git(&format!(
            "remote add origin file://{}",
            origin.path.display()
        ));
        self.git("push -q origin main");
        origin
    }

    /// A checkout as CI makes it: shallow, of one branch, and detached.
    fn job(&self, name: &str) -> Self {
        self.git(&format!(
            "clone -q --depth 1 {} ../{name}",
            self.git("remote get-url origin")
        ));
        let job = self.beside(name);
        job.git("switch -q --detach");
        job
    }
}

/// Three stages that all require receipts, and have them for their first version.
fn requiring() -> Dir {
    let project = Dir::three_stages();
    project
        .write("vend.yaml", REQUIRED)
        .commit("Start")
        .apply("vpc");
    project
}
