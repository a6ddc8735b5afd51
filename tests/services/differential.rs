//! Generated roots and units are really applied, before and after a promotion. The code that ran
//! and the place where its state went must be those that vend names.

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::programs::tool;
use crate::support::{Dir, Reply, Server, text};

const STAGES: [&str; 2] = ["dev", "prod"];
const NEW: &str = "v1.1.0+b2";
const SOURCES: [&str; 4] = [
    "github.com/acme/modules//vpc?ref=PIN",
    "git::https://github.com/acme/modules.git//vpc?ref=PIN",
    "git::https://github.com/acme/modules.git//vpc?depth=1&ref=PIN",
    "github.com/acme/modules/vpc?ref=PIN",
];

const DECOY: &str = "git::https://github.com/acme/modules.git//db?ref=v1.0.0";

/// A project, with a server that takes its states.
struct World {
    project: Dir,
    server: Server,
    random: StdRng,
}

impl World {
    fn new(seed: u64) -> Self {
        println!("seed {seed}");
        let path = format!("{}:{}", tool("").display(), std::env::var("PATH").unwrap());
        let project = Dir::project()
            .with("PATH", path)
            .with("CHECKPOINT_DISABLE", 1)
            .with("GIT_ALLOW_PROTOCOL", "file")
            .with("AWS_EC2_METADATA_DISABLED", true)
            .with("TG_NO_AUTO_PROVIDER_CACHE_DIR", true);
        let upstream = project.repository("modules");
        for tag in ["v1.0.0", NEW] {
            for module in ["vpc", "db"] {
                upstream.write(
                    &format!("{module}/main.tf"),
                    format!(
                        "resource \"terraform_data\" \"a\" {{\n  input = \"ran {module} \
                         {tag}.\"\n}}\n"
                    ),
                );
            }
            upstream.release(tag);
        }
        for ending in ["", ".git"] {
            project.git(&format!("config --global --add url.file://{}.insteadOf https://github.com/acme/modules{ending}", upstream.path.display()));
        }
        let server = Server::start(|request| match request.method.as_str() {
            "POST" | "PUT" => Reply::new(200, ""),
            _ if request.path.contains("list-type") => {
                Reply::new(200, "<ListBucketResult></ListBucketResult>")
            }
            _ => Reply::new(404, "<Error><Code>NoSuchKey</Code></Error>"),
        });
        Self {
            project,
            server,
            random: StdRng::seed_from_u64(seed),
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    /// The settings of a backend whose state goes by `name`.
    fn settings(&self, kind: &str, name: &str) -> String {
        let url = &self.server.url;
        let states = self.project.beside("states").path.display().to_string();
        match kind {
            "local" => format!("path = \"{states}/{name}.tfstate\"\n"),
            "http" => format!("address = \"{url}/{name}\"\n"),
            _ => {
                let skips = [
                    "credentials_validation",
                    "requesting_account_id",
                    "metadata_api_check",
                    "s3_checksum",
                ]
                .map(|what| format!("skip_{what} = true\n"))
                .concat();
                format!(
                    "bucket = \"b\"\nkey = \"{name}\"\nregion = \"us-east-1\"\naccess_key = \
                     \"a\"\nsecret_key = \"s\"\nuse_path_style = true\nendpoints = {{ s3 = \
                     \"{url}\" }}\n{skips}"
                )
            }
        }
    }

    /// Applies each instance, and holds what happened against `status`.
    fn agrees(&self, apply: impl Fn(&Dir, &str)) {
        let status = self.project.vend("status --format json").ok().json();
        let instances = status["instances"].as_array().unwrap();
        assert_eq!(instances.len(), STAGES.len());
        for instance in instances {
            let said = |key: &str| instance[key].as_str().unwrap();
            apply(
                &self.project.beside(&format!("project/{}", said("stack"))),
                said("stage"),
            );
            let (address, state) = self.take_state();
            assert_eq!(said("state"), address);
            assert!(
                state.contains(&format!("ran {} {}.", said("component"), said("version"))),
                "{instance}: {state}"
            );
        }
    }

    /// The address and the text of the state that was written last.
    fn take_state(&self) -> (String, String) {
        let url = &self.server.url;
        let log = self.server.take_log();
        if let Some((request, _)) = log
            .iter()
            .rfind(|(request, _)| request.method.starts_with('P'))
        {
            let path = request.path.split('?').next().unwrap().replace("%3A", ":");
            let address = if request.method == "PUT" {
                format!("s3:/{path} at {url}")
            } else {
                format!("{url}{path}")
            };
            return (address, text(&request.body));
        }
        let states = self.project.beside("states");
        let (file, state) = states
            .tree("")
            .into_iter()
            .find(|(file, _)| file.ends_with(".tfstate"))
            .unwrap();
        states.remove(&file);
        (format!("{}/{file}", states.path.display()), text(state))
    }

    fn agrees_around_a_promotion(&self, apply: impl Fn(&Dir, &str)) {
        self.project
            .write(".gitignore", ".terra*\n")
            .commit("Start");
        self.agrees(&apply);
        self.project
            .vend(&format!("promote vpc@{NEW} --to dev"))
            .ok();
        assert!(self.project.vend("status").ok().stdout.contains(NEW));
        self.agrees(&apply);
    }
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("VEND_DIFFERENTIAL_SEEDS").map_or(12, |count| count.parse().unwrap())
}

fn block(head: &str, inside: &str) -> String {
    format!("{head} {{\n{inside}}}\n")
}

fn backend(kind: &str, settings: &str) -> String {
    block(
        "terraform",
        &block(&format!("backend \"{kind}\""), settings),
    )
}

#[test]
fn terraform_and_opentofu_agree_on_generated_roots() {
    for seed in seeds() {
        let mut world = World::new(seed);
        let program = ["terraform", "tofu"][seed as usize % 2];
        let kind = world.pick(&["local", "http", "s3"]);
        let backend_place = world.pick(&["inline", "override", "given"]);
        let has_workspace = kind == "s3" && world.pick(&[true, false]);
        let mut entry = "stacks: ['*']".to_owned();
        if backend_place == "given" {
            entry += ", backend_config: ['../{stage}.tfbackend']";
        }
        if has_workspace {
            entry += ", workspace: 'w-{stage}'";
        }
        world.project.write(
            "vend.yaml",
            format!("terraform: {program}\nroots: [{{{entry}}}]\n"),
        );

        for stage in STAGES {
            let source = world.pick(&SOURCES).replace("PIN", "v1.0.0");
            let call = |source: &str| block("module \"vpc\"", &format!("source = \"{source}\"\n"));
            let call_place = world.pick(&["plain", "json", "override", "twin"]);
            let root = world.project.beside(&format!("project/{stage}"));
            match (call_place, program) {
                ("json", _) => root.write(
                    "main.tf.json",
                    format!(r#"{{"module": {{"vpc": {{"source": "{source}"}}}}}}"#),
                ),
                ("override", _) => root
                    .write("main.tf", call(DECOY))
                    .write("a_override.tf", call(&source)),
                ("twin", "tofu") => root
                    .write("main.tf", call(DECOY))
                    .write("main.tofu", call(&source)),
                ("twin", _) => root
                    .write("main.tf", call(&source))
                    .write("main.tofu", call(DECOY)),
                _ => root.write("main.tf", call(&source)),
            };
            let settings = world.settings(kind, stage);
            match backend_place {
                "inline" => root.write("backend.tf", backend(kind, &settings)),
                "override" => root
                    .write("backend.tf", backend("local", ""))
                    .write("override.tf", backend(kind, &settings)),
                _ => root
                    .write("backend.tf", backend(kind, ""))
                    .write(&format!("../{stage}.tfbackend"), settings),
            };
        }

        world.agrees_around_a_promotion(|root, stage| {
            let config = if backend_place == "given" {
                format!("-backend-config=../{stage}.tfbackend")
            } else {
                String::new()
            };
            root.run(tool(program), &format!("init {config}")).ok();
            let workspace = if has_workspace {
                format!("w-{stage}")
            } else {
                "default".to_owned()
            };
            root.with("TF_WORKSPACE", workspace)
                .run(tool(program), "apply -auto-approve")
                .ok();
        });
    }
}

#[test]
fn terragrunt_agrees_on_generated_units() {
    for seed in seeds() {
        let mut world = World::new(seed);
        let kind = world.pick(&["local", "http"]);
        let name = world.pick(&[
            "${path_relative_to_include()}",
            "${get_path_from_repo_root()}/s",
            "${replace(path_relative_to_include(), \"/\", \"-\")}",
            "${basename(dirname(get_terragrunt_dir()))}",
            "${read_terragrunt_config(find_in_parent_folders(\"env.hcl\")).locals.name}",
        ]);
        let settings = world.settings(kind, name);
        let file = "path = \"b.tf\"\nif_exists = \"overwrite\"\n";
        let state = if world.pick(&[true, false]) {
            block(
                "remote_state",
                &format!(
                    "backend = \"{kind}\"\n{}{}",
                    block("generate =", file),
                    block("config =", &settings)
                ),
            )
        } else {
            block(
                "generate \"b\"",
                &format!("{file}contents = <<EOF\n{}EOF\n", backend(kind, &settings)),
            )
        };
        let unit_source = |source: &str| block("terraform", &format!("source = \"{source}\"\n"));
        let source = world.pick(&SOURCES[..2]);
        let literal = unit_source(&source.replace("PIN", "v1.0.0"));
        let program = world.pick(&["terraform", "tofu"]);
        world
            .project
            .write(
                "root.hcl",
                format!("terraform_binary = \"{program}\"\n{state}"),
            )
            .write("common/vpc.hcl", &literal)
            .write("common/db.hcl", unit_source(DECOY));

        for stage in STAGES {
            let common = world.pick(&[
                "../../common",
                "${get_repo_root()}/common",
                "${get_terragrunt_dir()}/../../common",
                "${get_path_to_repo_root()}/common",
            ]);
            let include = |name: &str, strategy: &str| {
                block(
                    &format!("include \"{name}\""),
                    &format!("path = \"{common}/{name}.hcl\"\nmerge_strategy = \"{strategy}\"\n"),
                )
            };
            let strategy = world.pick(&["shallow", "deep"]);
            let own = match world.pick(&[
                "literal", "over", "included", "last", "unmerged", "local", "read",
            ]) {
                "literal" => literal.clone(),
                "over" => include("db", strategy) + &literal,
                "included" => include("vpc", strategy),
                "last" => include("db", strategy) + &include("vpc", strategy),
                "unmerged" => include("vpc", strategy) + &include("db", "no_merge"),
                "local" => {
                    block("locals", "pin = \"v1.0.0\"\n")
                        + &unit_source(&source.replace("PIN", "${local.pin}"))
                }
                _ => unit_source(&source.replace(
                    "PIN",
                    "${read_terragrunt_config(\"../env.hcl\").locals.pin}",
                )),
            };
            world
                .project
                .write(
                    &format!("{stage}/env.hcl"),
                    block(
                        "locals",
                        &format!("name = \"e-{stage}\"\npin = \"v1.0.0\"\n"),
                    ),
                )
                .write(
                    &format!("{stage}/vpc/terragrunt.hcl"),
                    block(
                        "include \"root\"",
                        "path = find_in_parent_folders(\"root.hcl\")\n",
                    ) + &own,
                );
        }

        world.agrees_around_a_promotion(|unit, _| {
            unit.run(tool("terragrunt"), "apply -auto-approve --non-interactive")
                .ok();
        });
        world
            .project
            .vend("check --confirm")
            .says("described 2 of 2")
            .omits("tool-disagrees");
    }
}
