//! What `diff`, `promote`, `outdated` and `consumers` say has changed.

use std::time::Duration;

use super::file;
use crate::fixtures::{A, ATMOS, B, C, manifest};
use crate::support::Dir;
use crate::support::registry::Registry;

fn bump(project: &Dir, old: &str, new: &str) -> String {
    let found = project
        .write("a/main.tf", old)
        .write("b/main.tf", new)
        .vend("diff a b --format json")
        .ok()
        .json();
    found["bump"].as_str().unwrap().to_owned()
}

#[test]
fn providers_counts_and_removals_are_classed() {
    let resource = |body: &str| format!("resource \"t\" \"a\" {{\n  {body}\n}}\n");
    let call = |body: &str| format!("module \"m\" {{\n  source = \"./m\"\n  {body}\n}}\n");
    let moved = "moved {\n  from = t.a[0]\n  to = t.a\n}\n";
    let aliases = |list: &str| {
        format!(
            "terraform {{\n  required_providers {{\n    aws = {{ configuration_aliases = [{list}] \
             }}\n  }}\n}}\n"
        )
    };
    let project = Dir::project();
    for (old, new, expected) in [
        (aliases(""), aliases("aws.east"), "major"),
        (aliases("aws.east"), aliases(""), "minor"),
        (String::new(), "provider \"aws\" {}\n".into(), "major"),
        (resource("count = var.zones"), resource(""), "major"),
        (resource("count = var.zones"), resource("") + moved, "major"),
        (resource("count = var.on ? 1 : 0"), resource(""), "major"),
        (
            resource("count = var.on ? 1 : 0"),
            resource("") + moved,
            "patch",
        ),
        (resource("count = 1"), resource(""), "patch"),
        (resource(""), resource("count = var.on ? 1 : 0"), "patch"),
        (call(""), call("count = 1"), "major"),
        (
            call(""),
            call("") + "removed {\n  from = module.m.t.b\n}\n",
            "major",
        ),
    ] {
        assert_eq!(bump(&project, &old, &new), expected, "{old} -> {new}");
    }
    let variable = "variable \"x\" {\n  default = 1\n}\n";
    project.write("b/x_override.tf", variable.replace('1', "2"));
    assert_eq!(bump(&project, variable, variable), "major");
}

#[test]
fn a_nested_module_is_judged_by_its_interface_or_else_by_its_number() {
    let project = Dir::project();
    let registry = Registry::start(&project, Duration::ZERO);
    registry.publish("eks", "2.9.0", &[("main.tf", "")]);
    registry.publish(
        "eks",
        "4.1.0",
        &[("main.tf", "output \"o\" {\n  value = 1\n}\n")],
    );
    registry.publish("eks", "4.1.1", &[("main.tf", "")]);
    let call = |version| registry.call("eks", version);
    project
        .write("a/main.tf", call("2.9.0"))
        .write("b/main.tf", call("4.1.0"));
    project
        .vend("diff a b --offline")
        .ok()
        .says("major  module.eks goes from")
        .says("its version numbers decide");
    assert_eq!(bump(&project, &call("2.9.0"), &call("4.1.0")), "minor");
    assert_eq!(bump(&project, &call("4.1.0"), &call("~> 4.1.1")), "major");
    assert_eq!(
        bump(
            &project,
            &call("4.1.0"),
            &registry.git_call("eks", "?ref=absent")
        ),
        "major"
    );
}

#[test]
fn the_changelog_is_shown_with_its_migrations_first() {
    let log = format!(
        "# Changes\n## {C}\nNewest \u{1b}[31m\n## {B}\nMiddle\n### Migration\nRename it\n## \
         {A}\nOldest\n"
    );
    for place in ["vpc/CHANGELOG.md", "CHANGELOG.md"] {
        let (project, upstream) = Dir::vendored();
        upstream.write(place, &log).release(C);
        let shown = project
            .vend("diff vpc prod latest")
            .ok()
            .says(&format!("{A} -> {C}"))
            .omits("Oldest")
            .omits("\u{1b}")
            .stdout;
        assert!(
            shown.find("| Rename it").unwrap() < shown.find("| Newest").unwrap(),
            "{shown}"
        );
        project.vend(&format!("pull vpc@{C}")).ok();
        let promoted = project
            .vend("promote vpc --to dev --format json")
            .ok()
            .json();
        assert_eq!(
            promoted["interface"][0]["notes"][1]["migration"],
            "### Migration\nRename it"
        );
    }
}

#[test]
fn outdated_counts_the_releases_that_change_files_and_fetches_none_of_those() {
    let project = Dir::three_stages();
    let registry = Registry::start(&project, Duration::ZERO);
    let big = |seed: usize| {
        (0..20_000)
            .map(|line| format!("# {:x}\n", (line * 7919 + seed) * 2_654_435_761_usize))
            .collect::<String>()
    };
    for (release, (tag, changes_vpc)) in [
        (A, true),
        (B, true),
        ("1.11.0", false),
        ("1.12.0", true),
        (C, false),
    ]
    .into_iter()
    .enumerate()
    {
        let name = if changes_vpc {
            "vpc/main.tf"
        } else {
            "db/main.tf"
        };
        registry.publish("all", tag, &[(name, &big(release)), ("vpc/README.md", tag)]);
    }
    let source = registry
        .source("all", "1.12.0")
        .replace("all?", "all//vpc?")
        .replace("terraform/all", "terraform/vpc")
        + ", excluded_paths: [README.md]";
    project
        .remove("components")
        .write("vendor.yaml", manifest(&[&source]))
        .vend("pull")
        .ok();
    registry.server.take_log();
    project
        .drop_cache()
        .vend("outdated")
        .ok()
        .says("1.12.0 (same files)")
        .says(&format!("{A} (2 behind)"));
    assert!(
        registry
            .server
            .take_log()
            .iter()
            .map(|(_, size)| size)
            .sum::<usize>()
            < 20_000
    );
    let found = project.vend("outdated --format json").json();
    let dev = &found["components"][0]["stages"][0];
    assert_eq!(
        (dev["behind"].as_u64(), dev["changing"].as_u64()),
        (Some(4), Some(2))
    );
    project
        .vend("diff vpc 1.12.0 latest")
        .ok()
        .says("no file changed");
}

#[test]
fn outdated_groups_roots_by_stage_and_shows_shared_folders() {
    let project = Dir::project();
    project.modules(&["v1.0.0", "v1.1.0"]);
    for root in ["dev/a", "dev/b", "prod/a"] {
        project.write(&format!("{root}/main.tf"), "module \"db\" {\n  source = \"git::https://github.com/acme/modules//db?ref=v1.0.0\"\n}\n");
    }
    let shown = project
        .vend("outdated")
        .ok()
        .says("dev/a, dev/b")
        .says("(same files)")
        .stdout;
    assert_eq!(shown.lines().count(), 3, "{shown}");

    let (project, _upstream) = Dir::vendored();
    let entry = project
        .read("vendor.yaml")
        .lines()
        .last()
        .unwrap()
        .replace("vpc/{{.Version}}", "map");
    project
        .write(
            "vendor.yaml",
            format!("{}{entry}\n", project.read("vendor.yaml")),
        )
        .vend("pull")
        .ok();
    project.write(
        &file(A, "own.tf"),
        "module \"m\" {\n  source = \"../../map\"\n}\n",
    );
    let found = project.vend("outdated map --format json").json();
    assert_eq!(found["components"][0]["shared"][0]["callers"][0], "vpc");
    project.vend("outdated").says("SHARED FOLDER");
}

#[test]
fn consumers_sees_what_atmos_repositories_vendor_and_fetch() {
    let all = Dir::project();
    let source = |version: &str, target: &str| {
        manifest(&[&format!(
            "source: 'github.com/acme/modules.git//vpc?ref={{{{.Version}}}}', version: \
             '{version}', targets: ['components/terraform/{target}']"
        )])
    };
    let pinned = all.beside("project/pinned");
    pinned
        .pin("dev/a", B)
        .pin("prod/a", A)
        .write("vendor.yaml", source(B, "vpc/{{.Version}}"))
        .write("atmos.yaml", ATMOS);
    all.write("ranged/vendor.yaml", source("^2.0", "vpc"));
    all.write("fetched/atmos.yaml", ATMOS).write(
        "fetched/stacks/dev/a.yaml",
        "components:\n  terraform:\n    vpc:\n      source: {uri: 'github.com/acme/modules//vpc', \
         version: main}\n",
    );
    let found = all.vend("consumers vpc@2.1.0 . --format json").ok().json();
    let groups: Vec<String> = found["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| {
            format!(
                "{} {} {}",
                group["pin"], group["adopts"], group["callers"][0]["file"]
            )
            .replace('"', "")
        })
        .collect();
    assert_eq!(
        groups,
        [
            "branch main everyone ./fetched/stacks/dev/a.yaml",
            "^2.0 on-upgrade ./ranged/vendor.yaml",
            "1.10.0 nobody ./pinned/stacks/dev/a.yaml",
            "1.9.0 nobody ./pinned/stacks/prod/a.yaml"
        ]
    );
}
