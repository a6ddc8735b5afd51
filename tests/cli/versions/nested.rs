//! The remote modules that a version calls, under each value of `nested_modules`.

use std::time::Duration;

use super::{STAGES, file};
use crate::fixtures::{A, ATMOS, B, C, S3, manifest, tgz};
use crate::support::registry::Registry;
use crate::support::{Dir, Reply, Server};

const ON: &str = "nested_modules: vendor\n";
const OFF: &str = "nested_modules: remote\n";

/// `vpc` calls a range of `subnets`, whose submodule calls a branch of `label`.
fn three_levels() -> (Dir, Registry) {
    let project = Dir::three_stages();
    let registry = Registry::start(&project, Duration::ZERO);
    registry.publish("label", "1.0.0", &[("main.tf", "# label 1\n")]);
    let files = [
        ("main.tf", "module \"inner\" {\n  source = \"./inner\"\n}\n"),
        ("inner/main.tf", &registry.git_call("label", "?ref=main")),
        ("examples/main.tf", &registry.git_call("absent", "")),
    ];
    registry.publish("subnets", "1.0.0", &files);
    for version in [A, B, C] {
        registry.publish(
            "vpc",
            version,
            &[(
                "main.tf",
                &format!("# {version}\n{}", registry.call("subnets", "~> 1.0")),
            )],
        );
    }
    project
        .remove("components")
        .write("vendor.yaml", manifest(&[&registry.source("vpc", A)]));
    (project, registry)
}

/// The folder that the first call in a folder's `main.tf` leads to.
fn callee(project: &Dir, dir: &str) -> String {
    let text = project.read(&format!("{dir}/main.tf"));
    let path = project.path.join(dir).join(text.split('"').nth(3).unwrap());
    path.canonicalize()
        .unwrap()
        .strip_prefix(&project.path)
        .unwrap()
        .display()
        .to_string()
}

fn label_of(project: &Dir, version: &str) -> String {
    let subnets = callee(project, &file(version, ""));
    project.read(&format!(
        "{}/main.tf",
        callee(project, &format!("{subnets}/inner"))
    ))
}

#[test]
fn a_version_keeps_its_tree_and_the_next_gets_todays() {
    let (project, registry) = three_levels();
    project.vend("pull").ok().says("Copied 2 nested modules");
    assert_eq!(
        project.read(&file(A, "main.tf")),
        format!(
            "# {A}\nmodule \"subnets\" {{\n  source = \"./_vend_modules/subnets\"\n  # vend: \
             version = \"~> 1.0\"\n}}\n"
        )
    );
    project.vend(&format!("pull vpc@{B}")).ok();

    registry.publish("label", "1.1.0", &[("main.tf", "# label 2\n")]);
    registry.publish("subnets", "1.1.0", &[("new.tf", "variable \"zones\" {}\n")]);
    registry.publish("subnets", "2.0.0", &[]);
    project.reads("pull --refresh").ok();
    let pulled = project
        .vend(&format!("pull vpc@{C} --format json"))
        .ok()
        .json();
    assert_eq!(pulled["modules"].as_array().unwrap().len(), 2);

    assert_eq!(
        [A, B, C].map(|version| label_of(&project, version)),
        ["# label 1\n", "# label 1\n", "# label 2\n"]
    );
    project
        .reads(&format!("diff vpc {B} {C} --offline"))
        .ok()
        .says("as before, and goes from 1.0.0 to 1.1.0")
        .says("major  input `zones` is new")
        .says("module.inner.module.label");

    let clone = project.clone_without_code();
    clone.vend("pull --frozen --offline").exits(1);
    clone.vend("pull --frozen").ok();
    assert!(clone.tree("") == project.tree(""));
    clone
        .remove("components")
        .vend("pull --frozen --offline")
        .ok();
    assert!(clone.tree("") == project.tree(""));
}

#[test]
fn remote_leaves_the_files_alone_and_leaving_it_is_one_change_that_passes() {
    let (project, registry) = three_levels();
    project.write("vend.yaml", OFF).vend("pull").ok();
    project.vend(&format!("pull vpc@{B}")).ok();
    assert_eq!(
        project.tree(&file(A, "")),
        [(
            "main.tf".to_owned(),
            format!("# {A}\n{}", registry.call("subnets", "~> 1.0")).into_bytes()
        )]
        .into()
    );
    project
        .roll(B, &["dev"])
        .vend("check")
        .ok()
        .says("module `subnets` takes any version `~> 1.0`");
    project
        .write("vend.yaml", ON)
        .refuses("pull --frozen", "does not have the nested modules");
    project
        .remove("vend.yaml")
        .reads("pull --frozen")
        .ok()
        .says("is not copied");
    project
        .vend("pull")
        .ok()
        .says("now runs label at")
        .says("vend plan vpc --all-stages");
    project.check_change().ok().says("0 warnings");
    project
        .vend("promote vpc --to staging")
        .ok()
        .omits("warning");
    project.commit("Promote");
    // Going back to remote calls would change what staging took.
    project.git("checkout HEAD~2 -- vend.lock components");
    project.vend("check").exits(1).says("version-changed");
    project.refuses(
        "promote vpc --to prod",
        "no longer has the files that staging took",
    );
}

#[test]
fn a_branch_is_copied_whatever_its_name() {
    let (project, registry) = three_levels();
    let branch = "feature/add-the-new-subnets-for-eu-west1";
    registry
        .publish("label", "1.0.0", &[])
        .git(&format!("branch {branch}"));
    registry.publish(
        "vpc",
        A,
        &[(
            "main.tf",
            &registry.git_call("label", &format!("?ref={branch}")),
        )],
    );
    project.vend("pull").ok().says("Copied 1");
}

#[test]
fn an_exact_version_is_copied_only_when_that_is_asked_for() {
    let (project, registry) = three_levels();
    let exact = registry.call("subnets", "1.0.0") + &registry.git_call("label", "?ref=1.0.0");
    registry.publish("vpc", A, &[("main.tf", &exact)]);
    project.vend("pull").ok().omits("warning");
    assert_eq!(project.read(&file(A, "main.tf")), exact);
    project
        .commit("Start")
        .vend("check")
        .ok()
        .says("0 warnings");
    project
        .write("vend.yaml", ON)
        .vend("pull")
        .ok()
        .says("Copied 3 nested modules");
    project.check_change().ok().says("0 warnings");
}

#[test]
fn a_call_that_cannot_be_reached_is_completed_by_a_later_pull() {
    let (project, registry) = three_levels();
    registry.publish(
        "subnets",
        "1.0.1",
        &[("inner/main.tf", &registry.git_call("late", "?ref=main"))],
    );
    project
        .vend("pull")
        .ok()
        .says("module `late` is not copied");
    project.vend(&format!("pull vpc@{B}")).ok();
    project
        .roll(B, &["dev", "staging"])
        .vend("check")
        .ok()
        .says("`late` follows the branch `main`");
    registry.publish("late", "1.0.0", &[("main.tf", "# late\n")]);
    project.vend("pull").ok().omits("warning");
    assert_eq!(label_of(&project, B), "# late\n");
    project.check_change().ok().says("0 warnings");
    project.vend("promote vpc --to prod").ok().omits("warning");
}

#[test]
fn every_command_covers_the_tree() {
    let (project, registry) = three_levels();
    project.write("vend.yaml", ON).vend("pull").ok();
    registry.publish("label", "1.1.0", &[("main.tf", "# label 2\n")]);
    project.vend(&format!("update vpc@{B}")).ok();
    let subnets = callee(&project, &file(B, ""));
    let label = format!("{}/main.tf", callee(&project, &format!("{subnets}/inner")));
    for edited in [
        label.clone(),
        format!("{subnets}/inner/main.tf"),
        file(B, "main.tf"),
    ] {
        project
            .write(&edited, "# edited\n")
            .vend("verify")
            .exits(1)
            .says(&edited);
        project.vend("check").exits(1).says("lock-drift");
        project.refuses("promote vpc --to dev", "differs from the lock");
        project.refuses("pull", "have been edited");
        project.vend("pull --force").ok().says("Restored");
        project.remove(&edited).vend("verify").exits(1);
        project.vend("pull").ok();
        project.vend("verify").ok();
    }

    project
        .roll(B, &STAGES)
        .vend(&format!("update vpc@{C}"))
        .ok();
    project
        .roll(C, &STAGES)
        .vend("prune")
        .ok()
        .says("2 nested modules");
    assert_eq!(project.list(&file(A, "")), "");
    assert_eq!(label_of(&project, B), "# label 2\n");
    project
        .commit("Prune")
        .drop_cache()
        .vend(&format!("pull vpc@{A}"))
        .ok();
    assert_eq!(label_of(&project, A), "# label 1\n");

    let digest = project
        .read("vend.lock")
        .split("\n  label-")
        .last()
        .unwrap()
        .split("main.tf: sha256:")
        .nth(1)
        .unwrap()[..64]
        .to_owned();
    project
        .replace("vend.lock", &digest, &"0".repeat(64))
        .refuses("verify", "the lock is damaged");
}

#[test]
fn a_moved_tag_gives_the_next_version_what_was_locked() {
    let (project, registry) = three_levels();
    for version in [A, B] {
        registry.publish(
            "vpc",
            version,
            &[("main.tf", &registry.git_call("label", "?ref=1.0.0"))],
        );
    }
    project.write("vend.yaml", ON).vend("pull").ok();
    registry.publish("label", "1.0.0", &[("main.tf", "# moved\n")]);
    project.drop_cache().vend(&format!("pull vpc@{B}")).ok();
    assert_eq!(
        project.tree(&file(A, "_vend_modules")),
        project.tree(&file(B, "_vend_modules"))
    );
    let moved = project.vend("outdated --format json").ok().json();
    assert!(
        moved["moved_tags"][0]["source"]
            .as_str()
            .unwrap()
            .ends_with("label?ref=1.0.0"),
        "{moved}"
    );
}

#[test]
fn archives_subfolders_and_overrides_are_followed() {
    let (project, registry) = three_levels();
    let archive = tgz(&[
        ("top/a/main.tf", "module \"b\" {\n  source = \"../b\"\n}\n"),
        ("top/b/main.tf", &registry.call("label", "1.0.0")),
    ]);
    let server = Server::start(move |_| Reply::new(200, &archive));
    let main = format!(
        "module \"a\" {{\n  source = \"{}/m.tgz//*/a\"\n}}\n{}",
        server.url,
        registry.call("label", "9.9.9")
    );
    registry.publish(
        "vpc",
        A,
        &[
            ("main.tf", &main),
            (
                "x_override.tf",
                "module \"label\" {\n  version = \"1.0.0\"\n}\n",
            ),
        ],
    );
    project
        .write("vend.yaml", ON)
        .vend("pull")
        .ok()
        .says("Copied 2 nested");
    assert!(callee(&project, &file(A, "")).ends_with("top/a"));
    assert!(
        project
            .read(&file(A, "x_override.tf"))
            .contains("# vend: version")
    );
    project.vend("check").ok().omits("floating-call");
}

#[test]
fn what_cannot_be_followed_is_said() {
    for (call, why) in [
        (
            "module \"m\" {\n  source = \"s3::https://bucket.test/m.zip\"\n}\n",
            "cannot fetch that kind",
        ),
        (
            "module \"m\" {\n  source = \"git::https://x.test/m?ref=${var.v}\"\n}\n",
            "is computed",
        ),
        (
            "module \"m\" {\n  source = \"../absent\"\n}\n",
            "leads to no module",
        ),
        ("module \"m\" {\n", "cannot tell what this calls"),
        (
            "module \"m\" {\n  source = \"git::http://bot:hush@127.0.0.1:9/m?ref=main\"\n}\n",
            "is not copied",
        ),
    ] {
        let (project, registry) = three_levels();
        registry.publish("vpc", A, &[("main.tf", call)]);
        project.write("vend.yaml", ON).vend("pull").ok().says(why);
        project.vend("check").says("floating-call");
        assert!(!project.read("vend.lock").contains("hush"));
    }
}

#[test]
fn cycles_and_runaway_trees_are_refused() {
    let (project, registry) = three_levels();
    project.write("vend.yaml", ON);
    registry.publish(
        "label",
        "1.1.0",
        &[("main.tf", &registry.call("subnets", "1.0.0"))],
    );
    project.refuses("pull", "closes a cycle");
    for (call, why) in [
        (
            registry.call("subnets", "> 7"),
            "no version of registry.test/acme/subnets/null satisfies",
        ),
        (
            "module \"up\" {\n  source = \"../up\"\n}\n".to_owned(),
            "leads out of the module's package",
        ),
    ] {
        registry.publish("label", "1.2.0", &[("main.tf", &call)]);
        project.reads("pull --dry-run").ok().says(why);
    }

    let endless = Server::start(|request| {
        let next = format!(
            "module \"m\" {{\n  source = \"http://{}/x{}\"\n}}\n",
            request.headers["host"],
            &request.path[1..]
        );
        Reply::new(200, tgz(&[("main.tf", &next)]))
    });
    registry.publish(
        "label",
        "1.4.0",
        &[(
            "main.tf",
            &format!(
                "module \"m\" {{\n  source = \"{}/m.tgz\"\n}}\n",
                endless.url
            ),
        )],
    );
    project.refuses("pull", "past the limit of 32 levels");
}

#[test]
fn shared_code_reaches_a_stage_with_its_next_version() {
    let (project, registry) = three_levels();
    let roles = |release: &str| format!("# roles {release}\n{}", registry.call("label", "1.0.0"));
    registry.publish(
        "map",
        "1.0.0",
        &[("main.tf", ""), ("roles/main.tf", &roles("1"))],
    );
    for version in [A, B] {
        registry.publish(
            "vpc",
            version,
            &[(
                "main.tf",
                "module \"r\" {\n  source = \"../map/roles\"\n}\n",
            )],
        );
    }
    for target in ["map", "map/{{.Version}}"] {
        let project = project.repository(&format!("p{}", target.len()));
        let map = registry
            .source("map", "1.0.0")
            .replace("terraform/map/{{.Version}}", &format!("terraform/{target}"));
        project
            .pin("dev/a", A)
            .write("vend.yaml", ON)
            .write("vendor.yaml", manifest(&[&registry.source("vpc", A), &map]));
        project.vend("pull").ok();
        registry.publish("map", "1.1.0", &[("roles/main.tf", &roles("2"))]);
        project.vend("update map").ok().omits("every stage");
        project.vend(&format!("pull vpc@{B}")).ok();
        let runs = [A, B].map(|version| {
            project.read(&format!("{}/main.tf", callee(&project, &file(version, ""))))
        });
        assert!(runs[0].starts_with("# roles 1") && runs[1].starts_with("# roles 2"));
        project
            .vend(&format!("promote vpc@{B} --to dev"))
            .ok()
            .omits("warning");
        project
            .reads(&format!("diff vpc {A} {B} --files"))
            .ok()
            .says("+# roles 2")
            .omits("source = \"../../");
        let before = project.tree("components");
        project
            .remove("components/terraform/vpc")
            .vend("pull --frozen")
            .ok();
        assert!(project.tree("components") == before);
    }
}

#[test]
fn calls_that_float_in_code_written_here_are_named() {
    let project = Dir::three_stages();
    let calls = "module \"a\" {\n  source = \"git::https://x.test/a?ref=main\"\n}\nmodule \"b\" \
                 {\n  source = \"acme/b/aws\"\n}\nmodule \"c\" {\n  source = \"acme/c/aws\"\n  \
                 version = \"1.0.0\"\n}\n";
    project
        .write(
            &file(A, "main.tf"),
            "module \"inner\" {\n  source = \"./inner\"\n}\n",
        )
        .write(&file(A, "inner/main.tf"), calls);
    project
        .vend("check")
        .ok()
        .says("`a` follows the branch `main`")
        .says("`b` takes the newest version")
        .says("inner/main.tf:5")
        .omits("`c`");
}

#[test]
fn no_stray_file_changes_what_runs() {
    let (project, _registry) = three_levels();
    project.write("vend.yaml", OFF).vend("pull").ok();
    project
        .commit("Start")
        .write("vend.yaml", ON)
        .vend("pull")
        .ok();
    let added = format!("{}/extra.tf", callee(&project, &file(A, "")));
    project
        .write(&added, "")
        .vend("verify")
        .exits(1)
        .says(&added);
    project.refuses("pull --frozen", "have been edited");
    project.vend("pull --force").ok();
    project.vend("verify").ok();

    // The copies stay behind, since git does not track them yet.
    project.git("restore .");
    project.vend(&format!("pull vpc@{B}")).ok();
    assert_eq!(project.list(&file(B, "")), "main.tf");
    project.remove("vend.yaml").vend("pull").ok();
    project.vend("verify").ok();
}

#[test]
fn a_twin_keeps_the_tree_of_a_pruned_version_and_diff_sees_todays() {
    let (project, registry) = three_levels();
    project.write("vend.yaml", ON).vend("pull").ok();
    project
        .write(
            &file(A, "main.tf"),
            project.read(&file(A, "main.tf")) + "# one\n",
        )
        .vend("patch vpc --reason One")
        .ok();
    let twin = format!("{A}+p1");
    project
        .roll(&twin, &STAGES)
        .vend(&format!("update vpc@{B}"))
        .ok();
    let twin = format!("{B}+p1");
    project
        .roll(&twin, &STAGES)
        .vend(&format!("update vpc@{C}"))
        .ok();
    project.vend("prune").ok().says(&format!("vpc/{B} "));
    registry.publish("label", "1.1.0", &[("main.tf", "variable \"new\" {}\n")]);
    project
        .write(
            &file(&twin, "main.tf"),
            project.read(&file(&twin, "main.tf")) + "# two\n",
        )
        .vend("patch vpc --reason Two")
        .ok();
    assert_eq!(label_of(&project, &format!("{B}+p2")), "# label 1\n");
    registry.publish("vpc", "3.0.0", &[]);
    project
        .reads(&format!("diff vpc {C} latest"))
        .ok()
        .says("input `new` is new");
}

#[test]
fn a_pull_on_one_branch_merges_with_the_setting_on_another() {
    let (project, _registry) = three_levels();
    project.write("vend.yaml", OFF).vend("pull").ok();
    project.commit("Start").git("checkout -q -b other");
    project.vend(&format!("pull vpc@{C}")).ok();
    project.commit("Pull").git("checkout -q main");
    project.write("vend.yaml", ON).vend("pull").ok();
    project.commit("Turn on").run("git", "merge other").exits(1);
    project.vend("pull").ok();
    assert_eq!(label_of(&project, A), label_of(&project, C));
    project.vend("verify").ok();
}

#[test]
fn adopt_vendors_the_tree_and_a_patch_of_shared_code_reaches_its_callers() {
    let project = Dir::project();
    let registry = Registry::start(&project, Duration::ZERO);
    let mut sources = Vec::new();
    for name in ["vpc", "map"] {
        sources.push(
            registry
                .source(name, A)
                .replace(&format!("{name}/{{{{.Version}}}}"), name),
        );
    }
    for version in [A, B] {
        registry.publish(
            "map",
            version,
            &[
                ("VERSION", version),
                ("main.tf", ""),
                ("roles/main.tf", "# theirs\n"),
            ],
        );
        registry.publish(
            "vpc",
            version,
            &[(
                "main.tf",
                "module \"r\" {\n  source = \"../map/roles\"\n}\n",
            )],
        );
    }
    project
        .write("vend.yaml", ON)
        .write("vendor.yaml", manifest(&[&sources[0], &sources[1]]));
    project.write(
        "atmos.yaml",
        ATMOS.replace("stacks: {", "stacks: {name_pattern: '{stage}', "),
    );
    project.write(
        "stacks/dev/a.yaml",
        format!(
            "{S3}vars: {{stage: dev}}\ncomponents:\n  terraform:\n    vpc: {{}}\n    map: {{}}\n"
        ),
    );
    project.vend("pull").ok();
    project
        .write("components/terraform/map/roles/main.tf", "# ours\n")
        .vend("adopt --all")
        .ok();
    project
        .commit("Adopt")
        .vend("check")
        .ok()
        .says("0 warnings");
    project.vend("update").ok();
    for version in [A, B] {
        let roles = callee(&project, &format!("components/terraform/vpc-{version}"));
        assert_eq!(project.read(&format!("{roles}/main.tf")), "# ours\n");
    }
}
