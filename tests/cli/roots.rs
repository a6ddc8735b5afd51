//! Plain Terraform roots and Terragrunt units.

use serde_json::json;

use crate::fixtures::{A, B, C};
use crate::support::{Dir, Reply, Server};

fn call(body: &str) -> String {
    format!("module \"net\" {{\n  {body}\n}}\n")
}

fn roots(file: &str, text: &str) -> Dir {
    let project = Dir::project();
    for stage in &["dev", "prod"] {
        project.write(&format!("envs/{stage}/{file}"), text);
    }
    project
}

/// Roots that call `vpc` at A from a repository beside them. `pin` gets the address and A's commit.
fn with_upstream(pin: impl Fn(&str, &str) -> String) -> (Dir, Dir) {
    let project = Dir::project();
    let upstream = project.upstream();
    let text = call(&pin(
        &format!("git::file://{}//vpc", upstream.path.display()),
        &upstream.git(&format!("rev-parse {A}")),
    ));
    project
        .remove("vendor.yaml")
        .write("envs/dev/main.tf", &text)
        .write("envs/prod/main.tf", &text);
    (project, upstream)
}

#[test]
fn every_pin_keeps_its_shape() {
    for (file, text) in [
        (
            "main.tf",
            format!(
                "\u{feff}# é\r\n{}",
                call(
                    "# source = \"git::https://h/m.git//vpc?ref=0.1\"\r\n  source = \"git::https://h/m.git//vpc?ref=1.9.0&depth=1\" # keep\r"
                )
            ),
        ),
        ("main.tofu", call("source = \"git@h:m/vpc.git?ref=1.9.0\"")),
        (
            "main.tf",
            call("source  = \"acme/vpc/aws\"\n  version = \"= 1.9.0\""),
        ),
        ("main.tf", call("source = \"oci://h/acme/vpc?tag=1.9.0\"")),
        (
            "main.tf.json",
            r#"{"module": {"net": {"source": "h.io/acme/vpc/aws", "version": "1.9.0"}}}"#
                .to_owned(),
        ),
        (
            "vpc/terragrunt.hcl",
            "terraform {\n  source = \"tfr:///acme/vpc/aws?version=1.9.0\"\n}".to_owned(),
        ),
        (
            "vpc/terragrunt.hcl",
            "terraform {\n  source = \"${get_env(\"BASE\")}?ref=1.9.0\"\n}\n".to_owned(),
        ),
        ("main.tf", call("source = \"../../lib/vpc/1.9.0\"")),
    ] {
        let project = roots(file, &text);
        project
            .write(&format!("lib/vpc/{A}/main.tf"), "")
            .write(&format!("lib/vpc/{B}/main.tf"), "")
            .refuses(
                &format!("promote vpc@{B} --to prod --offline"),
                "dev has not run vpc",
            );
        project
            .vend(&format!("promote vpc@{B} --to dev --offline"))
            .ok();
        assert_eq!(
            (
                project.read(&format!("envs/dev/{file}")),
                project.on("prod").as_str()
            ),
            (text.replace(A, B), A)
        );
        project.vend("rollback vpc --stage dev --offline").ok();
        assert_eq!(project.read(&format!("envs/dev/{file}")), text);
    }
}

#[test]
fn a_commit_moves_with_its_comment() {
    let (project, upstream) =
        with_upstream(|address, commit| format!("source = \"{address}?ref={commit}\" # {A}"));
    let before = project.read("envs/prod/main.tf");
    project.refuses(
        &format!("promote vpc@{B} --to dev --offline"),
        "the commit or digest of that tag is not known",
    );
    project.vend(&format!("promote vpc@{B} --to dev")).ok();
    project
        .vend("promote vpc --to prod --offline")
        .ok()
        .says("was not checked");
    assert!(project.read("envs/prod/main.tf").contains(&format!(
        "?ref={}\" # {B}\n",
        upstream.git(&format!("rev-parse {B}"))
    )));
    project.vend("rollback vpc --stage prod").ok();
    assert_eq!(project.read("envs/prod/main.tf"), before);
}

#[test]
fn a_remote_version_is_locked_and_checked() {
    let (project, upstream) = with_upstream(|address, _| format!("source = \"{address}?ref={A}\""));
    project
        .commit("Start")
        .refuses("promote vpc@2.0.1 --to dev", "did you mean `2.0.0`");
    project.take(&["dev"], &[B]).commit("Promote");
    assert!(
        project
            .read("vend.lock")
            .contains(&upstream.git(&format!("rev-parse {B}")))
    );
    upstream.release(B);
    project.refuses("promote vpc --to prod", "the tag has moved");
    assert_eq!(
        project
            .replace("envs/prod/main.tf", A, C)
            .errors("--base HEAD"),
        "skipped-stage"
    );
    project.vend("history vpc").ok().says("envs/prod");
}

#[test]
fn a_unit_that_shares_its_source_gets_its_own() {
    let project = roots(
        "vpc/terragrunt.hcl",
        "include {\n  path = \
         \"${dirname(find_in_parent_folders(\"root.hcl\"))}/_env/vpc.hcl\"\n}\n",
    );
    project.write("root.hcl", "").write(
        "_env/vpc.hcl",
        "locals {\n  base = \"git::https://h/m.git\"\n}\nterraform {\n  source = \
         \"${local.base}//vpc?ref=net-7\"\n}\n",
    );
    project.vend("promote vpc@net-8 --to dev --offline").ok();
    assert!(
        project
            .read("envs/dev/vpc/terragrunt.hcl")
            .ends_with("}\n\nterraform {\n  source = \"git::https://h/m.git//vpc?ref=net-8\"\n}\n")
    );
    assert_eq!(project.on("prod"), "net-7");
}

#[test]
fn pins_that_cannot_move_are_listed_with_their_rule() {
    let twice = call("source = \"github.com/a/vpc?ref=1\"")
        + &call("source = \"github.com/a/vpc?ref=2\"").replace("net", "two");
    for (text, rule, line) in [
        (
            call("source = \"acme/vpc/aws\"\n  version = \"~> 1.0\""),
            "module-range",
            3,
        ),
        (
            call("source = \"github.com/a/vpc?ref=${local.v}\""),
            "computed-pin",
            2,
        ),
        (call("source = \"github.com/a/vpc\""), "unpinned-module", 2),
        (twice, "mixed-versions", 2),
    ] {
        let project = roots("main.tf", &text);
        let listed = &project.vend("status --format json").ok().json()["immovable"][0];
        assert_eq!(
            (&listed["rule"], &listed["line"]),
            (&json!(rule), &json!(line))
        );
        project.refuses("promote vpc@3 --to dev --offline", rule);
        project.vend("check").says(rule);
    }
}

#[test]
fn roots_are_told_from_modules_and_names_from_each_other() {
    let project = roots(
        "main.tf",
        &(call("source = \"github.com/a/vpc?ref=1\"")
            + &call("source = \"../../lib\"").replace("net", "lib")),
    );
    for dir in [
        "lib",
        "modules/x",
        "examples/dev",
        "envs/dev/.terraform/modules/x",
        "components/terraform/x",
    ] {
        project.write(
            &format!("{dir}/main.tf"),
            call("source = \"github.com/z/other?ref=1\""),
        );
    }
    project
        .write(
            "envs/staging/main.tf",
            "module \"lan\" {\n  source = \"git@github.com:b/vpc.git?ref=1\"\n}\n",
        )
        .write("broken/main.tf", "\nmodule {");
    project
        .vend("status --stacks")
        .exits(1)
        .says("broken/main.tf:2")
        .says("envs/prod")
        .omits("other");
    project
        .remove("broken")
        .refuses("status vpc", "github.com/a/vpc, github.com/b/vpc");
    project
        .vend("status git@github.com:b/vpc.git --stacks")
        .ok()
        .says("envs/staging")
        .omits("envs/dev");
    project.vend("status a/vpc").ok();
}

#[test]
fn a_shared_local_module_is_frozen_and_then_goes_stage_by_stage() {
    let project = roots("main.tf", &call("source = \"../../modules/app\""));
    project
        .write("modules/app/main.tf", "# one\n")
        .vend("check")
        .ok()
        .says("shared-module");
    project.vend("adopt app").ok();
    project
        .write("modules/app/main.tf", "# two\n")
        .vend("pull app@1.1.0")
        .ok();
    project.vend("promote app --to dev").ok();
    assert_eq!(
        [
            project.read("envs/dev/main.tf"),
            project.read("envs/prod/main.tf")
        ],
        ["1.1.0", "1.0.0"]
            .map(|version| call(&format!("source = \"../../modules/app-{version}\"")))
    );
    project.vend("check").ok().omits("shared-module");
}

fn providers(version: &str) -> String {
    format!(
        "terraform {{\n  required_version = \"~> 1.9\"\n  required_providers {{\n    dummy = {{\n      source = \"tf.test/acme/dummy\"\n      {version}\n    }}\n  }}\n}}\n"
    )
}

const LOCKED: &str = "provider \"tf.test/acme/dummy\" {\n  version = \"3.4.0\"\n  hashes = \
                      [\"h1:a\", \"zh:b\"]\n}\n";

#[test]
fn loose_pins_are_errors() {
    let good = providers("version = \"~> 3.4\"");
    for (file, text, expected) in [
        ("envs/dev/main.tf", good.clone(), ""),
        ("envs/dev/main.tf", providers(""), "unconstrained-provider"),
        (
            "envs/dev/main.tf",
            providers("version = \">= 3.0\""),
            "unbounded-provider",
        ),
        (
            "envs/dev/main.tf",
            providers("version = \"~> 4.0\""),
            "provider-lock-stale",
        ),
        (
            "envs/dev/x.tf",
            "resource \"aws_vpc\" \"a\" {}\nresource \"terraform_data\" \"b\" {}".to_owned(),
            "provider-lock-stale unconstrained-provider",
        ),
        ("envs/new/main.tf", good.clone(), "provider-lock-missing"),
        (".gitignore", "*.hcl".to_owned(), "provider-lock-ignored"),
        (
            "vend.yaml",
            "platforms: [linux_amd64, darwin_arm64]".to_owned(),
            "provider-lock-platforms",
        ),
        (
            "modules/x/main.tf",
            call("source = \"github.com/a/vpc?ref=main\"") + &providers("version = \">= 1\""),
            "branch-pin",
        ),
        (
            "modules/x/main.tf",
            call("source = \"acme/vpc/aws\""),
            "unpinned-module",
        ),
    ] {
        assert_eq!(
            Dir::project()
                .write("envs/dev/main.tf", &good)
                .write("envs/dev/.terraform.lock.hcl", LOCKED)
                .write(file, &text)
                .errors(""),
            expected,
            "{text}"
        );
    }
}

#[test]
fn a_provider_upgrade_lands_alone() {
    let project = Dir::project();
    project
        .write("dev/main.tf", providers("version = \"3.4.0\""))
        .write("dev/.terraform.lock.hcl", LOCKED)
        .commit("Start");
    assert_eq!(
        project
            .replace("dev/main.tf", "3.4.0", "3.9.0")
            .replace("dev/.terraform.lock.hcl", "3.4.0", "3.9.0")
            .errors("--base HEAD"),
        ""
    );
    project
        .write("dev/more.tf", "resource \"terraform_data\" \"a\" {}")
        .vend("check --base HEAD")
        .ok()
        .says("warning[mixed-provider-upgrade]");
    project.write("vend.yaml", "providers: [tf.test/acme/dummy]\n");
    assert_eq!(project.errors("--base HEAD"), "mixed-provider-upgrade");
}

#[test]
fn outdated_covers_each_roots_modules_and_providers() {
    let (project, _upstream) =
        with_upstream(|address, _| format!("source = \"{address}?ref={A}\""));
    let registry = Server::start(|request| {
        Reply::new(
            if request.path == "/p/acme/dummy/versions" {
                200
            } else {
                404
            },
            r#"{"versions": [{"version": "3.4.0"}, {"version": "3.9.0"}]}"#,
        )
    });
    project.beside("home").write(
        ".terraformrc",
        format!(
            "host \"tf.test\" {{\n  services = {{ \"providers.v1\" = \"{}/p/\" }}\n}}\n",
            registry.url
        ),
    );
    let roots = &project
        .write("envs/dev/.terraform.lock.hcl", LOCKED)
        .vend("outdated --format json")
        .ok()
        .json()["roots"];
    assert_eq!(
        roots[0],
        json!({"stack": "envs/dev", "kind": "module", "name": "vpc", "version": A, "latest": C, "behind": 2, "stage": "dev", "changing": 2})
    );
    assert_eq!(
        roots[1],
        json!({"stack": "envs/dev", "kind": "provider", "name": "tf.test/acme/dummy", "version": "3.4.0", "latest": "3.9.0", "behind": 1, "stage": "dev", "changing": null})
    );
}

#[test]
fn consumers_are_grouped_by_who_adopts_a_release() {
    let project = Dir::project();
    for (index, version) in [
        "version = \"3.4.0\"",
        "version = \"~> 3.4\"",
        "version = \"~> 3.4.0\"",
        "",
    ]
    .into_iter()
    .enumerate()
    {
        project.beside(&format!("repo{}", index % 2)).write(
            &format!("r{index}/main.tf"),
            call(&format!("source = \"acme/vpc/aws\"\n  {version}")),
        );
    }
    let found = project
        .vend("consumers acme/vpc/aws@3.9.0 ../repo0 ../repo1 --format json")
        .ok()
        .json();
    let groups: Vec<_> = found["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| {
            format!(
                "{} {}",
                group["pin"].as_str().unwrap(),
                group["adopts"].as_str().unwrap()
            )
        })
        .collect();
    assert_eq!(
        groups,
        [
            "no version everyone",
            "~> 3.4 on-upgrade",
            "3.4.0 nobody",
            "~> 3.4.0 nobody"
        ]
    );
    assert_eq!(
        found["groups"][1]["callers"][0],
        json!({"name": "net", "file": "../repo1/r1/main.tf", "line": 3})
    );
}

#[test]
fn local_modules_of_one_name_go_by_their_paths() {
    let project = Dir::project();
    for team in ["a", "b"] {
        project
            .write(&format!("{team}/modules/app/main.tf"), "")
            .write(
                &format!("{team}/dev/main.tf"),
                call("source = \"../modules/app\""),
            );
    }
    project.refuses("adopt app", "a/modules/app, b/modules/app");
    project.vend("adopt a/modules/app").ok();
    project.vend("pull a/modules/app@1.1.0").ok();
    project.vend("promote a/modules/app --to dev").ok();
    assert_eq!(project.on("dev"), "1.1.0 -");
}

#[test]
fn a_remote_version_is_named_to_be_taken_or_barred() {
    let (project, _upstream) =
        with_upstream(|address, _| format!("source = \"{address}?ref={A}\""));
    for line in [
        "promote vpc --to dev",
        "update vpc",
        &format!("pull vpc@{B}"),
    ] {
        project.reads(line).says("vend promote vpc@VERSION");
    }
    project.vend(&format!("reject vpc@{B} --reason bad")).ok();
    project.refuses(&format!("promote vpc@{B} --to dev"), "rejected");
    project.take(&["dev", "prod"], &[C]);
}
