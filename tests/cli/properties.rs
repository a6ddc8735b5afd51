//! However a file is laid out, a promotion changes the pin's bytes and no others.

use proptest::prelude::*;
use proptest::sample::select;

use crate::fixtures::{A, B};
use crate::support::{Dir, seeded};

/// Applies what editors do to a whole file.
fn saved(text: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    (
        text,
        select(&["", "\u{feff}"][..]),
        select(&["\n", "\r\n"][..]),
        any::<bool>(),
    )
        .prop_map(|(text, mark, line_end, trimmed)| {
            format!("{mark}{}", if trimmed { text.trim_end() } else { &text })
                .replace('\n', line_end)
        })
}

/// `PIN` stands for the one version that may change. Everywhere else A is a decoy.
fn stack() -> impl Strategy<Value = String> {
    let comment = || select(&["", "  ", " # vpc/1.9.0", "\t# é 平台"][..]);
    let noise = select(
        &[
            "",
            "\n",
            "# component: vpc/1.9.0\n",
            "---\n",
            "vars: {a: \"é\", component: vpc/1.9.0}\n",
            "settings:\n  a: |\n    component: vpc/1.9.0\n",
        ][..],
    );
    let pin = select(
        &[
            "vpc/PIN",
            "'vpc/PIN'",
            "\"vpc/PIN\"",
            "&pin vpc/PIN",
            "!!str vpc/PIN",
        ][..],
    );
    saved(
        (
            1..5_usize,
            0..5_usize,
            prop::array::uniform5(comment()),
            noise,
            pin,
            1..4_usize,
        )
            .prop_map(|(indent, flow_from, comments, noise, pin, gap)| {
                let keys = ["components", "terraform", "vpc", "metadata", "component"];
                let value = keys[flow_from + 1..]
                    .iter()
                    .rfold(pin.to_owned(), |inner, key| format!("{{{key}: {inner}}}"));
                let line = |level: usize| {
                    let value = if level == flow_from {
                        format!("{:gap$}{value}", "")
                    } else {
                        String::new()
                    };
                    format!(
                        "{:1$}{2}:{value}{3}\n",
                        "",
                        level * indent,
                        keys[level],
                        comments[level]
                    )
                };
                noise.to_owned() + &(0..=flow_from).map(line).collect::<String>()
            }),
    )
}

fn root() -> impl Strategy<Value = String> {
    let pin = select(
        &[
            "source = \"git::https://h/m.git//vpc?ref=PIN\"",
            "source = \"git::ssh://git@h/1.9.0/m.git//vpc?depth=1&ref=PIN\"",
            "version = \"PIN\"\n  source = \"acme/vpc/aws\"",
            "source = \"h.io/acme/vpc/aws\"\n  version = \"= PIN\"",
            "source = \"oci://h/acme/vpc?tag=PIN\"",
        ][..],
    );
    let noise = || {
        select(
            &[
                "",
                "\n",
                "# version = \"1.9.0\"\n",
                "/* é ?ref=1.9.0 */\n",
                "  NAME = \"?ref=1.9.0\"\n",
                "  NAME = <<-E\n  version = \"1.9.0\"\n  E\n",
            ][..],
        )
    };
    let comment = select(&["", "  ", " # keep é", " // 1.9.0"][..]);
    saved(
        (
            pin,
            noise(),
            noise(),
            comment,
            select(&[" = ", "=", "\t=   "][..]),
        )
            .prop_map(|(pin, before, after, comment, equals)| {
                let before = before.replace("NAME", "a");
                let after = after.replace("NAME", "b");
                format!(
                    "module \"vpc\" {{\n{before}  {}{comment}\n{after}}}\n",
                    pin.replace(" = ", equals)
                )
            }),
    )
}

fn only_the_pin_changes(project: &Dir, file: &str, texts: impl Strategy<Value = String>) {
    let outcome = seeded(100).run(&texts, |text| {
        project
            .write(file, text.replace("PIN", A))
            .vend(&format!("promote vpc@{B} --to dev --offline"))
            .ok();
        prop_assert_eq!(
            project.remove(".vend").remove("docs").read(file),
            text.replace("PIN", B)
        );
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn in_a_stack() {
    only_the_pin_changes(&Dir::staged(&[]), "stacks/dev.yaml", stack());
}

#[test]
fn in_a_terraform_root() {
    only_the_pin_changes(&Dir::project(), "envs/dev/main.tf", root());
}
