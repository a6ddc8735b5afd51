//! History is read quickly by passing over edits, and kept in a cache. Neither may change an answer.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{Dir, is_full_sweep};

/// The versions that git's history shows for dev, oldest first, with an empty cache.
fn versions(project: &Dir) -> Vec<String> {
    project.vend("cache clean").ok();
    let history = project
        .vend("history --stage dev --format json")
        .ok()
        .json();
    let entries = history["history"].as_array().unwrap().iter().rev();
    entries
        .map(|entry| {
            assert!(entry["commit"].is_string(), "{entry}");
            entry["to"].as_str().unwrap_or("none").to_owned()
        })
        .collect()
}

fn commit_each(project: &Dir, file: &str, texts: &[String]) {
    for text in texts {
        project.write(file, text).commit("Edit");
    }
}

#[test]
fn a_pin_that_moves_outside_its_call_is_seen() {
    let commit = |digit: &str| digit.repeat(40);
    for (call, file, text) in [
        (
            "source = \"github.com/a/vpc?ref=${local.v}\"".to_owned(),
            "dev/locals.tf",
            "locals {\n  v = \"PIN\"\n}\n".to_owned(),
        ),
        (
            "source = \"a/vpc/aws\"\n  version = var.v".to_owned(),
            "dev/variables.tf",
            "variable \"v\" {\n  default = \"PIN\"\n}\n".to_owned(),
        ),
        (
            "source = \"a/vpc/aws\"\n  version = \"0.1.0\"".to_owned(),
            "dev/override.tf",
            "module \"vpc\" {\n  version = \"PIN\"\n}\n".to_owned(),
        ),
        (
            String::new(),
            "dev/main.tf",
            format!(
                "module \"vpc\" {{\n  source = \"github.com/a/vpc?ref={}\" # PIN\n}}\n",
                commit("a")
            ),
        ),
    ] {
        let project = Dir::project();
        project.write("dev/main.tf", format!("module \"vpc\" {{\n  {call}\n}}\n"));
        let pins = ["1.0.0", "1.1.0", "1.2.0"];
        commit_each(&project, file, &pins.map(|pin| text.replace("PIN", pin)));
        assert_eq!(versions(&project), pins, "{file}");
    }
}

#[test]
fn a_pin_counts_only_once_its_root_can_be_read_again() {
    let project = Dir::project();
    let call =
        |version| format!("module \"vpc\" {{\n  source = \"github.com/a/vpc?ref={version}\"\n}}\n");
    let resource = "resource \"a\" \"b\" {\n".to_owned();
    project.write("dev/other.tf", resource.clone() + "}\n");
    commit_each(&project, "dev/main.tf", &[call("1.0.0")]);
    commit_each(&project, "dev/other.tf", std::slice::from_ref(&resource));
    commit_each(&project, "dev/main.tf", &[call("1.1.0"), call("1.2.0")]);
    commit_each(&project, "dev/other.tf", &[resource + "}\n"]);
    commit_each(&project, "dev/main.tf", &[call("1.3.0")]);
    assert_eq!(versions(&project), ["1.0.0", "1.2.0", "1.3.0"]);
}

#[test]
fn a_variable_that_bears_on_a_pin_is_not_passed_over() {
    for pin in [
        "'vpc/{{ .vars.v }}'",
        "'vpc/{{ index .vars \"v\" }}'",
        "!include stacks/catalog/vpc.yaml .components.terraform.vpc.vars.folder",
    ] {
        let project = Dir::project();
        project.write(
            "atmos.yaml",
            "base_path: .\nstacks: {base_path: stacks, included_paths: [dev], name_pattern: \
             '{stage}'}\ntemplates: {settings: {enabled: true}}\n",
        );
        project.write(
            "stacks/dev.yaml",
            format!(
                "import: [catalog/vpc]\nvars: {{stage: dev}}\ncomponents:\n  terraform:\n    \
                 vpc:\n      metadata:\n        component: {pin}\n"
            ),
        );
        let pins = ["1.0.0", "1.1.0", "1.2.0"];
        let catalog = |pin| {
            format!(
                "components: {{terraform: {{vpc: {{vars: {{v: {pin}, folder: vpc/{pin}}}}}}}}}\n"
            )
        };
        commit_each(&project, "stacks/catalog/vpc.yaml", &pins.map(catalog));
        assert_eq!(versions(&project), pins, "{pin}");
    }
}

fn cached_histories(project: &Dir) -> Vec<String> {
    project
        .beside("cache")
        .tree("store-v1/histories")
        .into_keys()
        .collect()
}

#[test]
fn the_cache_outlasts_a_setting_that_does_not_concern_it_and_keeps_eight_heads() {
    let project = Dir::three_stages();
    project
        .write("vend.yaml", "stages: [dev, staging, prod]\n")
        .commit("Settings");
    project.vend("status").ok();
    let before = cached_histories(&project);
    assert_eq!(before.len(), 1);
    project.write(
        "vend.yaml",
        "stages: [{name: dev, soak: 1d}, staging, prod]\nrollout: {min_age: 7d}\n",
    );
    project.vend("status").ok();
    assert_eq!(cached_histories(&project), before);
    for _ in 0..10 {
        project.commit("More").vend("status").ok();
    }
    assert_eq!(cached_histories(&project).len(), 8);
}

#[test]
fn a_tree_that_has_a_name_twice_is_read_as_git_reads_it() {
    let project = Dir::three_stages();
    project.commit("Start");
    let twice = "{ git ls-tree HEAD; git ls-tree HEAD stacks; } | git mktree";
    let tree = project.run("sh", &format!("-c \"{twice}\"")).ok().stdout;
    let odd = project.git(&format!("commit-tree -p HEAD -m Odd {}", tree.trim()));
    let sound = project.git(&format!("commit-tree -p {odd} -m Sound HEAD^{{tree}}"));
    project.git(&format!("update-ref HEAD {sound}"));
    project.vend("status").ok().omits("cannot read");
}

/// Files, each with texts that differ in what decides an instance, or in what does not.
fn variants() -> Vec<(&'static str, Vec<String>)> {
    let with = |text: &str, parts: &[&str]| {
        parts
            .iter()
            .map(|part| text.replace("PART", part))
            .collect()
    };
    let call = "module \"db\" {\n  source = \"github.com/a/db?ref=1.0.0\"\n  PART\n}\n";
    let mut calls: Vec<String> = with(call, &["size = 1", "size = 2", "count = 0", "size ="]);
    calls.push(calls[0].replace("1.0.0", "1.1.0"));
    calls.push(
        calls[0].replace("\"db\"", "\"main\"")
            + "moved {\n  from = module.db\n  to = module.main\n}\n",
    );
    let backend = "terraform {\n  backend \"s3\" {\n    key = PART\n  }\n}\n";
    let catalog =
        "components: {terraform: {vpc: {metadata: {component: vpc/1.0.0}, vars: {PART}}}}\n";
    let mut catalogs: Vec<String> = with(
        catalog,
        &[
            "a: 1",
            "a: 2",
            "enabled: false",
            "stage: prod",
            "a: !include none",
        ],
    );
    catalogs.push(catalogs[0].replace("1.0.0", "1.1.0"));
    vec![
        ("envs/dev/main.tf", calls.clone()),
        (
            "modules/shared.tf",
            with(
                &call
                    .replace("db", "dns")
                    .replace("1.0.0", "PART")
                    .replacen("  PART\n", "", 1),
                &["1.0.0", "1.1.0"],
            ),
        ),
        (
            "envs/dev/backend.tf",
            with(backend, &["\"a\"", "\"b\"", "local.key"]),
        ),
        (
            "envs/dev/locals.tf",
            with("locals {\n  key = \"PART\"\n}\n", &["a", "c"]),
        ),
        ("envs/prod/main.tf", calls),
        ("stacks/catalog/vpc.yaml", catalogs),
        (
            "stacks/dev/a.yaml",
            with("import: [catalog/vpc] # PART\n", &["a", "b"]),
        ),
    ]
}

#[test]
fn a_fast_a_resumed_and_a_full_read_agree() {
    let variants = variants();
    let steps = |project: &Dir| {
        let mut history = project.vend("history --format json").json();
        for step in history["history"].as_array_mut().unwrap() {
            step["commit"].take();
        }
        history["history"].take()
    };
    for seed in 0..if is_full_sweep() { 20 } else { 2 } {
        let mut random = StdRng::seed_from_u64(seed);
        let [fast, full] = [Dir::project(), Dir::project()];
        for commit in 0..40 {
            let (file, texts) = variants.choose(&mut random).unwrap();
            let text = texts.choose(&mut random).unwrap();
            let removes = random.random_ratio(1, 8);
            // A link that changes has every stack resolved anew.
            if commit > 0 {
                full.remove("link.txt");
            }
            full.link("link.txt", &format!("nowhere-{commit}"));
            for project in [&fast, &full] {
                project.write(file, text);
                if removes {
                    project.remove(file);
                }
                if commit == 5 {
                    project.link("envs/prod/shared.tf", "../../modules/shared.tf");
                }
                project
                    .with(
                        "GIT_COMMITTER_DATE",
                        format!("{} +0000", 1_700_000_000 + commit),
                    )
                    .commit("Edit");
            }
            if random.random_ratio(1, 4) {
                fast.vend("history");
            }
        }
        let expected = steps(&full);
        assert_ne!(expected, serde_json::json!([]));
        assert_eq!(steps(&fast), expected, "resumed, with seed {seed}");
        assert_eq!(steps(fast.drop_cache()), expected, "seed {seed}");
    }
}

#[test]
fn a_resumed_read_invents_no_step_for_an_instance_that_two_files_have() {
    let project = Dir::project();
    let stack = |version| {
        format!(
            "name: dev\nvars: {{stage: dev}}\ncomponents: {{terraform: {{vpc: {{metadata: \
             {{component: vpc/{version}}}}}}}}}\n"
        )
    };
    project.write("stacks/b.yaml", stack("1.0.0")).commit("One");
    project.write("stacks/a.yaml", stack("2.0.0")).commit("Two");
    project.vend("history");
    project.write("README.md", "").commit("Other");
    project.remove("stacks/b.yaml").commit("One again");
    project.vend("history").ok().says("2.0.0").omits("rollback");
}
