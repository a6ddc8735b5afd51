//! Manifests as Atmos reads them, case by case, with vend's result where that differs on purpose.

use crate::fixtures::{ATMOS, manifest};
use crate::support::Dir;

const EVERYTHING: &str = "README.md docs/a.md main.tf sub/c.tf sub/deep/d.tf";
const ALL_TF: &str = "main.tf sub/c.tf sub/deep/d.tf";

/// A project with the same tree in `src/` and in `github.com/acme/modules.git` at `v1`.
fn project() -> (Dir, Dir) {
    let project = Dir::project();
    let upstream = project.repository("modules");
    for file in EVERYTHING.split(' ') {
        upstream.write(file, file);
        project.write(&format!("src/{file}"), file);
    }
    for address in [
        "https://github.com/acme/modules.git",
        "git@github.com:acme/modules.git",
        "https://gitlab.com/acme/modules",
    ] {
        project.git(&format!(
            "config --global --add url.{}.insteadOf {address}",
            upstream.path.display()
        ));
    }
    upstream.release("v1");
    (project, upstream)
}

#[track_caller]
fn pull(project: &Dir, sources: &[&str]) -> String {
    project
        .write("vendor.yaml", manifest(sources))
        .vend("pull")
        .ok();
    project.reads("pull").ok();
    project.list("out")
}

#[test]
fn vendor_filters() {
    for (filters, expected) in [
        ("included_paths: ['*.tf']", "main.tf"),
        ("included_paths: ['**/*.tf']", ALL_TF),
        ("included_paths: [sub]", "sub/c.tf sub/deep/d.tf"),
        ("included_paths: ['sub/*']", "sub/c.tf"),
        ("included_paths: ['*']", EVERYTHING),
        ("included_paths: ['/docs/*.md']", "docs/a.md"),
        ("included_paths: ['**/{a,c}.*']", "docs/a.md sub/c.tf"),
        (
            "excluded_paths: ['*.md']",
            "docs/a.md main.tf sub/c.tf sub/deep/d.tf",
        ),
        ("excluded_paths: [sub]", "README.md docs/a.md main.tf"),
        ("excluded_paths: [sub/]", "README.md docs/a.md main.tf"),
        ("excluded_paths: ['sub/*']", "README.md docs/a.md main.tf"),
        ("excluded_paths: ['sub/**']", "README.md docs/a.md main.tf"),
        ("excluded_paths: [./main.tf]", EVERYTHING),
        ("included_paths: ['**/*.tf'], excluded_paths: [sub]", ALL_TF),
        (
            "included_paths: ['**/*.tf'], excluded_paths: ['sub/**']",
            "main.tf",
        ),
        (
            "included_paths: ['**/*.tf'], excluded_paths: [main.tf]",
            "sub/c.tf sub/deep/d.tf",
        ),
    ] {
        assert_eq!(
            pull(
                &project().0,
                &[&format!("source: ./src, targets: [out], {filters}")]
            ),
            expected,
            "{filters}"
        );
    }
}

fn component(project: &Dir, spec: &str) {
    project.write(
        "components/terraform/net/component.yaml",
        format!("kind: ComponentVendorConfig\nspec: {{{spec}}}\n"),
    );
}

#[test]
fn component_filters() {
    for (filters, expected) in [
        ("included_paths: ['*']", "README.md component.yaml main.tf"),
        (
            "excluded_paths: [./main.tf, sub, docs]",
            "README.md component.yaml",
        ),
        (
            "included_paths: ['**/*.tf'], excluded_paths: [sub]",
            "component.yaml main.tf",
        ),
    ] {
        let (project, _) = project();
        component(
            &project,
            &format!("source: {{uri: ../../../src, {filters}}}"),
        );
        project.vend("pull -c net").ok();
        assert_eq!(
            project.list("components/terraform/net"),
            expected,
            "{filters}"
        );
    }
}

#[test]
fn mixins_are_real_copies_and_repeatable() {
    let (project, _upstream) = project();
    let mixins = "[{uri: ../../../src/README.md, filename: c.tf}, {uri: \
                  'github.com/acme/modules.git//docs/a.md?ref={{.Version}}', version: v1, \
                  filename: x/y.md}]";
    component(
        &project,
        &format!(
            "source: {{uri: 'github.com/acme/modules.git//sub?ref={{{{.Version}}}}', version: \
             v1}}, mixins: {mixins}"
        ),
    );
    project.vend("pull").ok();
    project.reads("pull").ok();
    assert_eq!(
        ["c.tf", "x/y.md"].map(|file| project.read(&format!("components/terraform/net/{file}"))),
        ["README.md", "docs/a.md"]
    );
}

#[test]
fn an_empty_selection_is_an_error() {
    let (project, _upstream) = project();
    component(
        &project,
        "source: {uri: ../../../src, included_paths: [sub]}",
    );
    project.refuses("pull", "no file");
    project
        .write(
            "vendor.yaml",
            manifest(&["source: ./src, targets: [out], included_paths: ['nope/*']"]),
        )
        .refuses("pull", "no file");
    project
        .write(
            "vendor.yaml",
            manifest(&["source: 'github.com/acme/modules.git//sub/c.tf', targets: [out]"]),
        )
        .refuses("pull", "is a file");
    project
        .write(
            "vendor.yaml",
            manifest(&["source: github.com/acme, targets: [out]"]),
        )
        .refuses("pull", "put `//`");
}

#[test]
fn git_addresses() {
    for (source, expected) in [
        (
            "'github.com/acme/modules.git?ref=v1', included_paths: ['**/*']",
            EVERYTHING,
        ),
        ("'github.com/acme/modules.git///?ref=v1'", EVERYTHING),
        (
            "'github.com/acme/modules.git//sub?ref=v1'",
            "c.tf deep/d.tf",
        ),
        (
            "'git::https://github.com/acme/modules.git//su*?ref=v1'",
            "c.tf deep/d.tf",
        ),
        ("'git@github.com:acme/modules.git'", EVERYTHING),
    ] {
        assert_eq!(
            pull(
                &project().0,
                &[&format!("targets: [out], source: {source}")]
            ),
            expected,
            "{source}"
        );
    }
}

#[test]
fn local_files_and_targets() {
    for (source, expected) in [
        ("source: src/main.tf, targets: [out]", "main.tf"),
        ("source: src/main.tf, targets: [out/new.tf]", "new.tf"),
        (
            "source: src/main.tf, version: 1.2.3, targets: ['out/{{.Version}}']",
            "1.2.3/main.tf",
        ),
        ("source: src/main.tf, targets: [out/1.2.3]", "1.2.3/main.tf"),
        ("source: LICENSE, targets: [out]", "LICENSE/LICENSE"),
        ("source: 'file:///src/docs', targets: [/out]", "a.md"),
        ("source: ../modules/docs, targets: [' out ']", "a.md"),
    ] {
        assert_eq!(
            pull(project().0.write("LICENSE", ""), &[source]),
            expected,
            "{source}"
        );
    }
}

#[test]
fn a_changed_ref_is_fetched_as_a_sync() {
    let (project, upstream) = project();
    upstream
        .remove("sub/c.tf")
        .write("sub/new.tf", "")
        .release("v2");
    let source = |version: &str, target: &str| {
        format!(
            "source: 'github.com/acme/modules.git//sub?ref={{{{.Version}}}}', version: {version}, \
             targets: ['{target}']"
        )
    };
    pull(&project, &[&source("v1", "out")]);
    assert_eq!(
        pull(project.write("out/mine.tf", ""), &[&source("v2", "out")]),
        "deep/d.tf mine.tf new.tf"
    );

    let project = Dir::project().with("HOME", project.beside("home").path.display());
    pull(&project, &[&source("v1", "out/{{.Version}}")]);
    assert_eq!(
        pull(&project, &[&source("v2", "out/{{.Version}}")]),
        "v1/c.tf v1/deep/d.tf v2/deep/d.tf v2/new.tf"
    );
}

#[test]
fn a_changed_local_source_is_copied_again_but_not_into_a_version() {
    let (project, _) = project();
    let sources = [
        "source: src/docs, targets: [out/live]",
        "source: src/docs, version: '1', targets: ['out/v/{{.Version}}']",
    ];
    pull(&project, &sources);
    assert_eq!(
        pull(project.write("src/docs/b.md", ""), &sources),
        "live/a.md live/b.md v/1/a.md"
    );
}

#[test]
fn the_later_source_wins_and_stays_the_winner() {
    let (project, _) = project();
    project
        .write("other/main.tf", "other")
        .write("other/c.tf", "other");
    pull(
        &project,
        &[
            "source: src, targets: [out]",
            "source: other, targets: [out, out/sub]",
        ],
    );
    assert_eq!(
        [project.read("out/main.tf"), project.read("out/sub/c.tf")],
        ["other", "other"]
    );
    project.remove("out").vend("pull --frozen").ok();
    assert_eq!(project.read("out/sub/c.tf"), "other");
    project.vend("verify").ok();
}

#[test]
fn imports_compose_in_order_and_may_form_a_diamond() {
    let (project, _) = project();
    for (name, imports, files) in [
        ("vendor", "a, 'v/*'", "1"),
        ("a", "", "12"),
        ("v/b", "c", "123"),
        ("v/d", "c", ""),
        ("c", "", "1234"),
    ] {
        for file in files.chars().chain(['0']) {
            project.write(&format!("from/{name}/{file}"), name);
        }
        project.write(
            &format!("{name}.yaml"),
            format!(
                "{}  imports: [{imports}]\n",
                manifest(&[&format!("source: from/{name}, targets: [out]")])
            ),
        );
    }
    project.vend("pull").ok();
    assert_eq!(
        ["1", "2", "3", "4"].map(|file| project.read(&format!("out/{file}"))),
        ["vendor", "v/b", "v/b", "c"]
    );
}

#[test]
fn a_manifest_folder_anchors_targets_at_its_parent() {
    let (project, _) = project();
    project.write(
        "atmos.yaml",
        format!("{ATMOS}vendor: {{base_path: cfg/vendor.d}}\n"),
    );
    project
        .write(
            "cfg/vendor.d/a.yml",
            manifest(&["source: ../src/docs, targets: [out]"]),
        )
        .vend("pull")
        .ok();
    assert_eq!(project.list("cfg/out"), "a.md");
}

#[test]
fn ranges_resolve_once_until_refreshed() {
    let (project, upstream) = project();
    upstream
        .release("v1.2.0")
        .release("v1.3.0-rc1")
        .release("v1.4.0")
        .release("v2.0.0");
    let source = "source: 'gitlab.com/acme/modules//docs?ref={{.Version}}', version: ^1.0.0, \
                  constraints: {excluded_versions: ['v1.4*']}, targets: ['out/{{.Version}}']";
    assert_eq!(pull(&project, &[source]), "v1.2.0/a.md");
    upstream.release("v1.5.0");
    project.reads("pull").ok();
    project.vend("pull --refresh").ok();
    assert_eq!(pull(&project, &[source]), "v1.2.0/a.md v1.5.0/a.md");
}

#[test]
fn templates_anchors_and_target_versions() {
    let (project, _) = project();
    let text = "x-base: &base {source: src/docs, version: 1.10}\nspec:\n  sources:\n    - <<: \
                *base\n      component: Net\n      targets:\n\x20       - 'out/{{ .Component | \
                lower }}/{{ .Version }}'\n\x20       - {path: 'out/{{ base .Source }}-{{ \
                splitList \".\" .Version | first }}{{ (semver .Version).Minor }}', version: \
                v3.4.5}\n";
    project.write("vendor.yml", text).vend("pull").ok();
    assert_eq!(project.list("out"), "docs-v34/a.md net/1.10/a.md");
}

#[test]
fn selectors_narrow_the_pull_and_keep_the_other_entries() {
    let (project, _) = project();
    let source = |name: &str, kind: &str, tag: &str| {
        format!(
            "component: {name}, source: src/docs, tags: [{tag}], targets: \
             [components/{kind}/{name}]"
        )
    };
    project.write(
        "vendor.yaml",
        manifest(&[
            &source("a", "terraform", "x"),
            &source("b", "terraform", "y"),
            &source("c", "helmfile", "y"),
            &source("d", "terraform", "z"),
        ]),
    );
    project
        .write("stacks/dev.yaml", "components: {terraform: {d: {}}}")
        .refuses("pull -c a --tags y", "no source in the manifests matches");
    for (selector, folders) in [
        ("-c a", 1),
        ("--type helmfile", 2),
        ("--stack dev", 3),
        ("--tags y,w", 4),
        ("--everything", 4),
    ] {
        project.vend(&format!("pull {selector}")).ok();
        assert_eq!(
            project.vend("verify --format json").ok().json()["targets"]
                .as_array()
                .unwrap()
                .len(),
            folders,
            "{selector}"
        );
    }
}

#[test]
fn a_file_that_an_inner_target_gives_up_comes_from_the_outer() {
    let (project, _) = project();
    let sources = [
        "source: src, targets: [out]",
        "source: other, targets: [out/sub]",
    ];
    pull(
        project.write("other/c.tf", "other").write("other/y.tf", ""),
        &sources,
    );
    pull(project.remove("other/c.tf"), &sources);
    assert_eq!(project.read("out/sub/c.tf"), "sub/c.tf");
}

#[test]
fn excluding_an_edited_file_makes_it_the_users_own() {
    let (project, _) = project();
    pull(&project, &["source: src, targets: [out]"]);
    pull(
        project.write("out/main.tf", "mine"),
        &["source: src, targets: [out], excluded_paths: [main.tf]"],
    );
    assert_eq!(project.read("out/main.tf"), "mine");
}

#[test]
fn a_source_removed_with_its_folder_leaves_the_lock() {
    let (project, _) = project();
    pull(
        &project,
        &[
            "source: src, targets: [out]",
            "source: src, targets: [gone]",
        ],
    );
    pull(project.remove("gone"), &["source: src, targets: [out]"]);
    project.vend("verify").ok();
}
