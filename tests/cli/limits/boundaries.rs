//! Each limit in docs/promises.md is the one that is enforced: input at the limit works, and input just past the
//! limit is refused with a message that names the limit.

use super::{lines, within_caps};
use crate::fixtures::{ATMOS, gzip, manifest};
use crate::support::sandbox::programs;
use crate::support::{Dir, Reply, Run, Server};

const PINNED: &str =
    "terraform {\n  source = \"git::https://git.example.invalid/m.git?ref=v1.0.0\"\n}\n";

#[track_caller]
fn boundary(limit: usize, cause: &str, run: impl Fn(usize) -> Run) {
    between(limit, limit + 1, cause, run);
}

/// For a limit that also counts the rest of the input, so that the test cannot hit it exactly.
#[track_caller]
fn between(under: usize, over: usize, cause: &str, run: impl Fn(usize) -> Run) {
    run(under).ok().omits(cause);
    run(over).exits(1).says(cause);
}

/// Checks an Atmos project with one more stack, and some files in its catalog.
fn atmos(stack: &str, catalog: impl IntoIterator<Item = (usize, String)>) -> Run {
    let project = Dir::three_stages();
    for (name, text) in catalog {
        project.write(&format!("stacks/catalog/{name}.yaml"), text);
    }
    within_caps(
        project
            .write("atmos.yaml", ATMOS)
            .write("stacks/dev/b.yaml", stack),
        "check",
    )
}

/// Pulls a source whose target ends with what a template prints.
fn template(text: &str) -> Run {
    let project = Dir::project();
    let source = format!("source: ./src, targets: ['out{text}']");
    within_caps(
        project
            .write("src/main.tf", "")
            .write("vendor.yaml", manifest(&[&source])),
        "pull",
    )
}

/// Pulls only `main.tf` from an archive.
fn archive(name: &str, bytes: Vec<u8>) -> Run {
    let project = Dir::project();
    let server = Server::start(move |_| Reply::new(200, &bytes));
    let source = format!(
        "source: '{}/{name}', included_paths: ['**/main.tf'], targets: [out]",
        server.url
    );
    within_caps(project.write("vendor.yaml", manifest(&[&source])), "pull")
}

fn tar_entry(path: &str, size: usize) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_size(size as u64);
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_data(&mut header, path, &b""[..]).unwrap();
    builder.get_ref().clone()
}

#[test]
fn size_of_a_file() {
    boundary(16 << 20, "limit of 16 MiB", |bytes| {
        within_caps(
            Dir::project().write("dev/main.tf", "#".repeat(bytes)),
            "check",
        )
    });
}

#[test]
fn nesting() {
    let nested = |levels| format!("{}1{}", "[".repeat(levels), "]".repeat(levels));
    // The map at the top of a YAML file is the first level.
    boundary(100, "100 deep", |levels| {
        atmos(&format!("a: {}", nested(levels - 1)), [])
    });
    between(98, 101, "100 deep", |levels| {
        within_caps(
            Dir::project().write(
                "dev/main.tf",
                format!("locals {{\n  a = {}\n}}\n", nested(levels)),
            ),
            "check",
        )
    });
    let lock = format!("version: 3\ntargets: {}", nested(100_000));
    within_caps(Dir::three_stages().write("vend.lock", lock), "check")
        .exits(1)
        .says("100 deep");
}

#[test]
fn yaml_with_its_aliases_written_out() {
    let repeated = |value: &str, times| {
        atmos(
            &format!("a: &a {value}\nb: [{}]", "*a, ".repeat(times - 1)),
            [],
        )
    };
    let ten_thousand = format!("[{}]", "x, ".repeat(9_999));
    between(199, 201, "2000000 values", |times| {
        repeated(&ten_thousand, times)
    });
    between(255, 257, "256 MiB of text", |times| {
        repeated(&"x".repeat(1 << 20), times)
    });
}

#[test]
fn imports_includes_and_bases() {
    let chain = |levels: usize, link: fn(usize) -> String| {
        (1..levels)
            .map(move |n| (n, link(n + 1)))
            .chain([(levels, "vars: {a: 1}".to_owned())])
    };
    boundary(64, "limit of 64 levels", |levels| {
        atmos(
            "import: [catalog/1]",
            chain(levels, |n| format!("import: [catalog/{n}]")),
        )
    });
    boundary(16, "16 deep", |levels| {
        atmos(
            "vars: !include ../catalog/1.yaml",
            chain(levels, |n| format!("vars: !include ./{n}.yaml")),
        )
    });
    boundary(1000, "more than 1000 times", |times| {
        atmos(
            &format!(
                "vars:\n{}",
                lines(times, |n| format!("  a{n}: !include ../catalog/1.yaml"))
            ),
            [(1, "a: 1".to_owned())],
        )
    });
    between(49_999, 50_001, "50000 files", |files| {
        let imports = lines(files, |n| {
            format!("  - {{path: catalog/1, context: {{a: {n}}}}}")
        });
        atmos(&format!("import:\n{imports}"), [(1, "vars: {}".to_owned())])
    });
    boundary(1000, "limit of 1000 bases", |count| {
        let bases = lines(count, |n| {
            format!("    c{n}: {{metadata: {{type: abstract}}}}")
        });
        let names = lines(count, |n| format!("          - c{n}"));
        atmos(
            &format!(
                "components:\n  terraform:\n{bases}    vpc:\n      metadata:\n        component: \
                 vpc/1.9.0\n        inherits:\n{names}"
            ),
            [],
        )
    });
}

#[test]
fn templates() {
    boundary(10_000, "10000", |turns| {
        template(&format!("{{{{ range until {turns} }}}}{{{{ end }}}}"))
    });
    between(999, 1001, "1000000", |turns| {
        template(&format!(
            "{{{{ range until {turns} }}}}{{{{ range until 1000 }}}}{{{{ end }}}}{{{{ end }}}}"
        ))
    });
    boundary(1_000_000, "1 MB", |bytes| {
        template(&format!("{{{{ $_ := repeat {bytes} \"a\" }}}}"))
    });
    boundary(64, "64", |blocks| {
        template(&("{{ if 1 }}".repeat(blocks) + &"{{ end }}".repeat(blocks)))
    });
    boundary(100, "100", |brackets| {
        template(&format!(
            "{{{{ {}1{} }}}}",
            "(".repeat(brackets),
            ")".repeat(brackets)
        ))
    });
    between(16, 17, "16777216 bytes", |megabytes| {
        let text =
            format!("{{{{ range until {megabytes} }}}}{{{{ repeat 1000000 \"a\" }}}}{{{{ end }}}}");
        atmos(
            "import: [{path: catalog/1, context: {a: 1}}]",
            [(1, format!("text: |\n  {text}"))],
        )
    });
}

#[test]
fn locals_that_double_each_other() {
    between(14, 26, "limit of 64 MiB", |levels| {
        let locals = lines(levels, |n| {
            format!("  a{n} = \"${{local.a{0}}}${{local.a{0}}}\"", n - 1)
        });
        let source =
            format!("git::https://git.example.invalid/m.git?ref=v${{length(local.a{levels})}}");
        let unit = format!(
            "locals {{\n  a0 = \"xxxx\"\n{locals}}}\nterraform {{\n  source = \"{source}\"\n}}\n"
        );
        within_caps(Dir::project().write("dev/terragrunt.hcl", unit), "check")
    });
}

#[test]
fn a_chain_of_locals() {
    between(140, 151, "150 expressions deep", |levels| {
        let locals = lines(levels, |n| format!("  a{n} = local.a{}", n - 1));
        let unit = format!("locals {{\n  a0 = \"v1.0.0\"\n{locals}}}\n")
            + &PINNED.replace("v1.0.0", &format!("${{local.a{levels}}}"));
        within_caps(Dir::project().write("dev/terragrunt.hcl", unit), "check")
    });
}

#[test]
fn files_that_a_terragrunt_unit_reads() {
    between(499, 501, "limit of 500 files", |files| {
        let project = Dir::project();
        for n in 1..=files {
            project.write(&format!("parts/{n}.txt"), "");
        }
        let parts = lines(files, |n| format!("    file(\"../parts/{n}.txt\"),"));
        let unit = format!("locals {{\n  parts = [\n{parts}  ]\n}}\n")
            + &PINNED.replace("v1.0.0", "v1.0.0${join(\"\", local.parts)}");
        within_caps(project.write("dev/terragrunt.hcl", unit), "check")
    });
}

#[test]
fn terragrunt_stacks() {
    let block = |kind: &str, n: usize, source: &str| {
        format!("{kind} \"n{n}\" {{\n  source = \"{source}\"\n  path = \"n{n}\"\n}}")
    };
    boundary(10_000, "limit of 10000 units", |units| {
        let stack = lines(units, |n| {
            block(
                "unit",
                n,
                "git::https://git.example.invalid/units.git//a?ref=v1.0.0",
            )
        });
        within_caps(
            Dir::project().write("dev/terragrunt.stack.hcl", stack),
            "check",
        )
    });
    boundary(10, "10 deep", |levels| {
        let project = Dir::project();
        let next = |n: usize| block("stack", n, &format!("${{get_repo_root()}}/modules/s{n}"));
        for n in 1..levels {
            project.write(&format!("modules/s{n}/terragrunt.stack.hcl"), next(n + 1));
        }
        project.write(&format!("modules/s{levels}/terragrunt.stack.hcl"), "");
        within_caps(project.write("dev/terragrunt.stack.hcl", next(1)), "check")
    });
}

#[test]
fn nested_modules() {
    let call = |n: usize| format!("module \"m{n}\" {{\n  source = \"../m{n}\"\n}}");
    let release = |calls: String, count: usize, text: &dyn Fn(usize) -> String| {
        let project = Dir::project();
        for n in 1..=count {
            project.write(
                &format!("components/terraform/m{n}/main.tf"),
                format!("# {n}\n{}\n", text(n)),
            );
        }
        project.write(
            "vendor.yaml",
            manifest(&[
                "component: top, source: ./modules/top, version: 1.0.0, targets: \
                 ['components/terraform/top/{{.Version}}']",
            ]),
        );
        within_caps(project.write("modules/top/main.tf", calls), "pull")
    };
    boundary(1000, "1000 modules", |count| {
        // The modules form a tree, in which each module calls 32 others.
        let calls =
            |n: usize| Vec::from_iter((32 * n + 1..=count.min(32 * n + 32)).map(call)).join("\n");
        release(calls(0), count, &calls)
    });
    boundary(32, "32 levels", |levels| {
        release(call(1), levels, &|n| {
            if n < levels {
                call(n + 1)
            } else {
                String::new()
            }
        })
    });
}

#[test]
fn archives() {
    let main = gzip(&tar_entry("main.tf", 0));
    boundary(100_000, "past the limit", |files| {
        let others: Vec<u8> = (1..files)
            .flat_map(|n| tar_entry(&n.to_string(), 0))
            .collect();
        archive("many.tgz", [main.clone(), gzip(&others)].concat())
    });
    let mebibyte = gzip(&vec![0; 1 << 20]);
    between(511, 513, "past the limit", |size| {
        let files =
            (0..size).flat_map(|n| [gzip(&tar_entry(&n.to_string(), 1 << 20)), mebibyte.clone()]);
        archive(
            "large.tgz",
            [main.clone(), files.flatten().collect()].concat(),
        )
    });
    between(99, 101, "past the limit", |levels| {
        archive(
            "deep.tar",
            [
                tar_entry("main.tf", 0),
                tar_entry(&("a/".repeat(levels) + "main.tf"), 0),
                vec![0; 1024],
            ]
            .concat(),
        )
    });
    // A zstd frame's window is 128 MiB for the descriptor 136, and 144 MiB for the next one.
    boundary(136, "limit of 128 MiB", |descriptor| {
        let entry = tar_entry("main.tf", 0);
        let last_block = ((entry.len() as u32) << 3 | 1).to_le_bytes();
        archive(
            "a.tar.zst",
            [
                &[0x28, 0xb5, 0x2f, 0xfd, 0, descriptor as u8],
                &last_block[..3],
                &entry[..],
            ]
            .concat(),
        )
    });
}

#[test]
fn pages_of_tags() {
    boundary(1000, "past 1000 pages", |pages| {
        let server = Server::start(move |request| {
            let page = request
                .path
                .split_once("page=")
                .map_or(1, |(_, page)| page.parse().unwrap());
            let reply = Reply::new(200, r#"{"tags": ["1.0.0"]}"#);
            if page == pages {
                reply
            } else {
                reply.header("Link", &format!("<?page={}>; rel=\"next\"", page + 1))
            }
        });
        let source = format!(
            "component: m, source: 'oci://{}/m:{{{{.Version}}}}', version: 1.0.0, targets: [out]",
            server.host
        );
        within_caps(
            Dir::project().write("vendor.yaml", manifest(&[&source])),
            "update",
        )
    });
}

#[test]
fn a_sha256_upstream_is_named() {
    let project = Dir::project();
    let upstream = project.beside("upstream");
    upstream.git("init -q --object-format=sha256");
    upstream.write("main.tf", "").release("1.0.0");
    let source = format!(
        "source: 'git::file://{}?ref=1.0.0', targets: [out]",
        upstream.path.display()
    );
    project
        .write("vendor.yaml", manifest(&[&source]))
        .refuses("pull", "uses SHA-256");
}

/// A disk cannot be filled in a test, so git's `fetch` is replaced by what git prints on a full one.
#[test]
fn a_full_disk_under_git_is_named() {
    let project = Dir::project();
    let upstream = project.repository("upstream");
    upstream.write("main.tf", "").release("1.0.0");
    let (bin, programs) = (project.beside("bin"), programs().display());
    let script = format!(
        "#!/bin/sh\ncase \" $* \" in *' fetch '*) echo 'fatal: write error: No space left on \
         device' >&2; exit 128;; esac\nexec {programs}/git \"$@\"\n"
    );
    bin.write("git", script).run("chmod", "+x git").ok();
    let source = format!(
        "source: 'git::file://{}?ref=1.0.0', targets: [out]",
        upstream.path.display()
    );
    project
        .write("vendor.yaml", manifest(&[&source]))
        .with("PATH", format!("{}:{programs}", bin.path.display()))
        .refuses("pull", "the disk is full");
}

/// Past 200 tags, `vend` asks git for all tags at once.
#[test]
fn many_newer_tags_are_all_compared() {
    let project = Dir::project();
    let upstream = project.repository("upstream");
    let commit = upstream
        .write("main.tf", "")
        .release("v1.0.0")
        .git("rev-parse HEAD");
    upstream.write(
        ".git/packed-refs",
        lines(250, |minor| format!("{commit} refs/tags/v1.{minor}.0")),
    );
    let source = format!("git::file://{}?ref=v1.0.0", upstream.path.display());
    project.write(
        "dev/main.tf",
        format!("module \"vpc\" {{\n  source = \"{source}\"\n}}\n"),
    );
    project.vend("outdated").says("v1.250.0").says("same files");
}
