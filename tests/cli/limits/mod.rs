//! Input far past a limit in docs/promises.md is refused within a cap on processor time and memory.

mod boundaries;

use crate::fixtures::{ATMOS, gzip, manifest};
use crate::support::{Dir, Reply, Run, Server};

#[track_caller]
fn capped(project: &Dir, line: &str) -> Run {
    within_caps(project, line).exits(1).says("hint: ")
}

/// Runs `vend` with caps that are far above what a refusal needs, and far below what a runaway input would take.
fn within_caps(project: &Dir, line: &str) -> Run {
    let script = format!("ulimit -t 60; ulimit -d 2000000; exec \"$0\" {line}");
    let output = project
        .command("sh")
        .args(["-c", &script, env!("CARGO_BIN_EXE_vend")])
        .output()
        .unwrap();
    Run::new(line, &output)
}

#[track_caller]
fn stack(text: &str) -> Run {
    capped(
        Dir::three_stages().write("stacks/dev/b.yaml", text),
        "status",
    )
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (1..=count).map(|level| line(level) + "\n").collect()
}

fn sparse(project: &Dir, path: &str) {
    std::fs::File::create(project.write(path, "").path.join(path))
        .unwrap()
        .set_len(8 << 30)
        .unwrap();
}

#[test]
fn file_size() {
    for file in [
        "stacks/dev/b.yaml",
        "vendor.yaml",
        "vend.yaml",
        "atmos.yaml",
        "envs/dev/main.tf",
    ] {
        let project = if file.ends_with(".tf") {
            Dir::project()
        } else {
            Dir::three_stages()
        };
        sparse(&project, file);
        capped(&project, "check").says("limit of 16 MiB").says(file);
    }
    let project = Dir::project();
    sparse(
        project.write("vendor.yaml", manifest(&["source: ./src, targets: [out]"])),
        "src/huge",
    );
    capped(&project, "pull").says("past the limit");
}

#[test]
fn nesting() {
    stack(&"[".repeat(100_000)).says("invalid YAML");
    stack(&"- ".repeat(100_000)).says("invalid YAML");
    stack(&format!(
        "a0: &a0 x\n{}",
        lines(1500, |n| format!("a{n}: &a{n} [*a{}]", n - 1))
    ))
    .says("100 levels");
    let project = Dir::three_stages();
    project.write(
        "atmos.yaml",
        format!("{ATMOS}settings: {{yaml: {{key_delimiter: .}}}}\n"),
    );
    capped(
        project.write(
            "stacks/dev/b.yaml",
            format!("? {}a\n: 1", "a.".repeat(100_000)),
        ),
        "status",
    )
    .says("100 deep");
    for (open, close) in [
        ("[", "]"),
        ("(", ")"),
        ("!", ""),
        ("\"${", "}\""),
        ("a ? ", " : b"),
    ] {
        let text = format!(
            "locals {{\n  a = {}1{}\n}}\n",
            open.repeat(100_000),
            close.repeat(100_000)
        );
        capped(Dir::project().write("envs/dev/main.tf", text), "check").says("invalid HCL");
    }
    // A chain is no nesting, however long.
    for link in ["1 + ", "a ? b : "] {
        let text = format!("locals {{\n  a = {}1\n}}\n", link.repeat(10_000));
        Dir::project()
            .write("envs/dev/main.tf", text)
            .vend("check")
            .ok();
    }
}

#[test]
fn brackets_in_comments_do_not_count_as_nesting() {
    let text = format!(
        "{}module \"a\" {{\n  source = \"a/b/c\"\n  version = \"1.0.0\"\n}}\n",
        "# :-(\n".repeat(100)
    );
    assert_eq!(
        Dir::project().write("envs/dev/main.tf", text).on("dev"),
        "1.0.0"
    );
}

#[test]
fn aliases() {
    let tripled = |levels| {
        lines(levels, |n| {
            format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]", n - 1)
        })
    };
    stack(&format!("a0: &a0 x\n{}", tripled(30))).says("2000000 values");
    stack(&format!("a0: &a0 {}\n{}", "x".repeat(1 << 20), tripled(11))).says("MiB of text");
}

#[test]
fn imports_includes_and_bases() {
    let with_catalog = |levels: usize, file: &dyn Fn(usize) -> String, atmos: &str| {
        let project = Dir::three_stages();
        for n in 0..levels {
            project.write(&format!("stacks/catalog/{n}.yaml"), file(n + 1));
        }
        project.write(
            &format!("stacks/catalog/{levels}.yaml"),
            "vars: {list: [1]}\n",
        );
        project
            .write("atmos.yaml", format!("{ATMOS}{atmos}"))
            .write("stacks/dev/b.yaml", "import: [catalog/0]");
        capped(&project, "status")
    };
    with_catalog(100, &|n| format!("import: [catalog/{n}]"), "").says("limit of 64 levels");
    let twice = |n| format!("import: [catalog/{n}, catalog/{n}]");
    with_catalog(50, &twice, "settings: {list_merge_strategy: append}")
        .says("imports expand to more than");
    let with_context =
        |n| format!("import: [{{path: catalog/{n}, context: {{a: 1}}}}, catalog/{n}]");
    with_catalog(50, &with_context, "").says("50000 files");
    with_catalog(50, &|n| format!("vars: !include ./{n}.yaml"), "").says("16 deep");
    let fanned = |n| {
        format!(
            "vars: {{a: &a !include ./{n}.yaml, b: [{}]}}",
            "*a, ".repeat(100)
        )
    };
    with_catalog(10, &fanned, "").says("include");
    let bases = lines(50, |n| {
        format!("    c{n}: {{metadata: {{inherits: [c{0}, c{0}]}}}}", n - 1)
    });
    stack(&format!("components:\n  terraform:\n    c0: {{}}\n{bases}")).says("limit of 1000 bases");

    let project = Dir::project();
    project.write("vendor.yaml", "spec: {imports: [m0]}");
    for n in 0..100 {
        project.write(
            &format!("m{n}.yaml"),
            format!("spec: {{imports: [m{}]}}", n + 1),
        );
    }
    capped(&project, "pull").says("limit of 64 levels");
}

#[test]
fn templates() {
    for template in [
        "{{ repeat 2000000000 \"abc\" }}",
        "{{ range until 2000000000 }}x{{ end }}",
        "{{ range until 9000 }}{{ range until 9000 }}{{ range until 9000 }}{{ end }}{{ end }}{{ \
         end }}",
        "{{ $a := \"x\" }}{{ range until 60 }}{{ $a = print $a $a }}{{ end }}",
        "{{ define \"a\" }}{{ template \"a\" }}{{ end }}{{ template \"a\" }}",
        "{{ indent 2000000000 \"a\" }}",
        &format!("{{{{ {}1{} }}}}", "(".repeat(100_000), ")".repeat(100_000)),
        &"{{ if 1 }}".repeat(100_000),
        &format!("{{{{ if 0 }}}}{}", "{{ else if 0 }}".repeat(100_000)),
    ] {
        let project = Dir::project();
        project.write(
            "vendor.yaml",
            manifest(&[&format!("source: ./src, targets: ['{template}']")]),
        );
        capped(&project, "pull").says("vendor.yaml:3");
    }
}

#[test]
fn a_template_that_is_slow_within_every_other_limit() {
    let turn = "{{ $_ := sha256sum $text }}";
    let template = format!(
        "{{{{ $text := repeat 900 (repeat 1000 \"a\") }}}}{{{{ range until 900 }}}}{{{{ range \
         until 900 }}}}{turn}{{{{ end }}}}{{{{ end }}}}"
    );
    let project = Dir::project();
    project.write(
        "vendor.yaml",
        manifest(&[&format!("source: ./src, targets: ['{template}']")]),
    );
    capped(&project, "pull").says("within 10s");
}

/// A zstd frame of a few kilobytes: `start`, and then 4 GiB of one letter.
fn bomb(start: &[u8]) -> Vec<u8> {
    let header = |size: usize, kind: u32| ((size as u32) << 3 | kind).to_le_bytes()[..3].to_vec();
    let run = |last: u32| [header(128 << 10, 2 | last), b"a".to_vec()].concat();
    [
        &[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38][..],
        &header(start.len(), 0),
        start,
        &run(0).repeat(32 << 10),
        &run(1),
    ]
    .concat()
}

#[test]
fn archives() {
    let header = |kind, size| {
        let mut header = tar::Header::new_gnu();
        header.set_path("a").unwrap();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        header.as_bytes().to_vec()
    };
    let mut deep = tar::Builder::new(Vec::new());
    let mut empty = tar::Header::new_gnu();
    empty.set_size(0);
    deep.append_data(&mut empty, "a/".repeat(100_000) + "a", &b""[..])
        .unwrap();
    for (name, bytes) in [
        ("one.zst", bomb(b"a")),
        (
            "file.tar.zst",
            bomb(&header(tar::EntryType::Regular, 4 << 30)),
        ),
        (
            "name.tar.zst",
            bomb(&header(tar::EntryType::GNULongName, 4 << 30)),
        ),
        (
            "many.tgz",
            gzip(&header(tar::EntryType::Regular, 0).repeat(1000)).repeat(101),
        ),
        ("deep.tar", deep.into_inner().unwrap()),
    ] {
        let project = Dir::project();
        let server = Server::start(move |_| Reply::new(200, &bytes));
        project.write(
            "vendor.yaml",
            manifest(&[&format!("source: '{}/{name}', targets: [out]", server.url)]),
        );
        capped(&project, "pull").says("past the limit");
        assert_eq!(project.list(""), "vendor.yaml");
    }
}

#[test]
fn compression_windows() {
    let summed = |bytes: &[u8]| {
        let mut sum = flate2::Crc::new();
        sum.update(bytes);
        [bytes, &sum.sum().to_le_bytes()].concat()
    };
    // Just the headers, each asking for 2 GiB.
    let xz = [
        &b"\xfd7zXZ\0"[..],
        &summed(&[0, 1]),
        &summed(&[2, 0, 0x21, 1, 38, 0, 0, 0]),
    ]
    .concat();
    for (name, bytes) in [
        ("a.tar.xz", xz),
        ("a.zst", vec![0x28, 0xb5, 0x2f, 0xfd, 0, 21 << 3]),
    ] {
        let project = Dir::project();
        let server = Server::start(move |_| Reply::new(200, &bytes));
        project.write(
            "vendor.yaml",
            manifest(&[&format!("source: '{}/{name}', targets: [out]", server.url)]),
        );
        capped(&project, "pull").says("limit of 128 MiB");
    }
}
