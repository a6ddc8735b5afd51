//! The parser and the evaluator, against what HashiCorp's own gave.

use super::evaluate::{NoNames, evaluate};
use super::{expression, parse};
use crate::model::RelPath;

#[test]
fn what_hashicorps_parser_accepts_is_read() {
    let valid: Vec<String> =
        serde_json::from_str(include_str!("../../../tests/data/valid-hcl.json")).unwrap();
    for text in valid {
        assert!(parse(&RelPath::new("a.tf"), &text).is_ok(), "{text}");
    }
}

#[test]
fn what_it_refuses_is_refused() {
    for text in [
        "a = \"x\nb = \"y\"\n",
        "a = 1\na = 2\n",
        "a = 1 b = 2\n",
        "b { a = 1\n c = 2 }\n",
        "b {\n",
        "a = <<EOF\nx\n",
        "a = \"\\x\"\n",
        "a = 1 +\n2\n",
        "a = [1 2]\n",
        "}",
    ] {
        assert!(parse(&RelPath::new("a.tf"), text).is_err(), "{text}");
    }
}

/// The table holds what `terraform console` printed for each expression.
#[test]
fn expressions_give_what_terraform_gives() {
    let table: Vec<(String, String)> =
        serde_json::from_str(include_str!("../../../tests/data/hcl-values.json")).unwrap();
    for (text, expected) in table {
        assert_eq!(
            evaluate(&expression(&text).unwrap(), &NoNames).known_text(),
            Some(expected),
            "{text}"
        );
    }
}

#[test]
fn what_is_unknown_stays_unknown() {
    for text in [
        "try(var.a, \"x\")",
        "var.a ? \"x\" : \"y\"",
        "coalesce(var.a, \"x\")",
        "\"%{ if true }a%{ endif }\"",
        "lower(\"A${var.a}\")",
        "merge({a = 1}, var.a).a",
        "1 + 2",
    ] {
        assert_eq!(
            evaluate(&expression(text).unwrap(), &NoNames).known_text(),
            None,
            "{text}"
        );
    }
}
