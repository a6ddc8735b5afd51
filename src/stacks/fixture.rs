//! Projects held in memory, for tests.

use super::atmos::Config;
use super::{Inputs, RemoteFiles, Stacks};
use crate::model::family::Families;
use crate::model::files::MemoryFiles;
use crate::model::settings::StageSettings;
use crate::model::{Content, Diagnostic, Environment, ProjectEnv, RelPath, Result, Source};

const ATMOS: &str = "components: {terraform: {auto_generate_backend_file: true}}\nstacks: \
                     {base_path: stacks, included_paths: ['*/*'], excluded_paths: ['catalog/*']}";

/// An Atmos configuration, the default stages and whatever files a test adds.
#[derive(Clone)]
pub struct MemoryProject {
    pub files: MemoryFiles,
    env: ProjectEnv,
    stages: Vec<StageSettings>,
    atmos: Config,
}

impl MemoryProject {
    pub fn empty() -> Self {
        let file = RelPath::new("atmos.yaml");
        let files = MemoryFiles::from_iter([
            (file.clone(), Content::plain(ATMOS)),
            (RelPath::new("stacks/README.md"), Content::plain("")),
        ]);
        let env = ProjectEnv {
            root: "/project".into(),
            git_top: None,
            variables: Environment::default(),
        };
        let atmos = Config::load(&files, &env, &[file]).unwrap();
        Self {
            files,
            env,
            stages: StageSettings::defaults(),
            atmos,
        }
    }

    /// Stacks on versions of `vpc`, such as `dev/a: 2; prod/a: 1`, with a folder for each version.
    pub fn pinned(pins: &str) -> Self {
        let mut checkout = Self::empty();
        for (stack, version) in pins.split("; ").map(|pin| pin.split_once(": ").unwrap()) {
            checkout = checkout
                .with(&format!("components/terraform/vpc/{version}/main.tf"), "")
                .with_vpc(stack, &format!("metadata: {{component: vpc/{version}}}"));
        }
        checkout
    }

    pub fn with(mut self, path: &str, text: &str) -> Self {
        self.files
            .0
            .insert(RelPath::new(path), Content::plain(text));
        self
    }

    /// A stack with one instance, given as the inside of a flow map.
    pub fn with_vpc(self, stack: &str, instance: &str) -> Self {
        self.with(
            &format!("stacks/{stack}.yaml"),
            &format!("components: {{terraform: {{vpc: {{{instance}}}}}}}\n"),
        )
    }

    pub fn inputs(&self) -> Inputs<'_> {
        Inputs {
            files: &self.files,
            env: &self.env,
            stages: &self.stages,
            todays_stages: None,
            scope: None,
            layout_at_base: None,
            roots_at_base: None,
            ignore: &[],
            atmos: &self.atmos,
            program: None,
            roots: &[],
            declared: super::Declarations::default(),
            remote: self,
            observer: &crate::model::observer::Deaf,
        }
    }

    pub fn stacks(&self) -> Stacks {
        Stacks::resolve(self.inputs(), &Families::default()).unwrap()
    }
}

impl RemoteFiles for MemoryProject {
    fn fetch(&self, _: &Source) -> Result<Vec<(RelPath, Content)>> {
        Diagnostic::error("there is no network").fail()
    }
}
