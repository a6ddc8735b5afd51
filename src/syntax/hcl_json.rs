//! Terraform's JSON syntax, read into the same blocks as its native one.

use super::hcl::{Block, Expr, Value};
use super::yaml::{self, Node};
use crate::model::{RelPath, Result};

/// The keys that are blocks, each with its number of labels. Only the schema can tell them from
/// attributes.
const BLOCKS: [(&str, usize); 14] = [
    ("module", 1),
    ("terraform", 0),
    ("provider", 1),
    ("resource", 2),
    ("data", 2),
    ("variable", 1),
    ("output", 1),
    ("moved", 0),
    ("removed", 0),
    ("required_providers", 0),
    ("backend", 1),
    ("cloud", 0),
    ("workspaces", 0),
    ("validation", 0),
];

pub fn parse(path: &RelPath, text: &str) -> Result<Block> {
    Ok(body(&Node::parse(path, text)?, text, Block::default()))
}

fn body(node: &Node, text: &str, mut block: Block) -> Block {
    let has_blocks = matches!(
        block.kind.as_str(),
        "" | "terraform" | "cloud" | "backend" | "variable"
    );
    for (key, value) in node.entries().filter(|(key, _)| &***key != "//") {
        match BLOCKS
            .iter()
            .find(|(kind, _)| *kind == &**key && has_blocks)
        {
            Some((kind, labels)) => blocks(
                value,
                text,
                *labels,
                &Block {
                    kind: (*kind).to_owned(),
                    ..Block::default()
                },
                &mut block.blocks,
            ),
            None => block.attributes.push((key.to_string(), expr(value, text))),
        }
    }
    block
}

fn blocks(node: &Node, text: &str, labels: usize, head: &Block, found: &mut Vec<Block>) {
    for item in node.items() {
        blocks(item, text, labels, head, found);
    }
    if labels == 0 {
        if node.as_map().is_some() {
            let line = node.site().map_or(1, |site| site.line);
            found.push(body(
                node,
                text,
                Block {
                    line,
                    ..head.clone()
                },
            ));
        }
        return;
    }
    for (label, inner) in node.entries() {
        blocks(
            inner,
            text,
            labels - 1,
            &Block {
                labels: [head.labels.as_slice(), &[label.to_string()]].concat(),
                ..head.clone()
            },
            found,
        );
    }
}

fn expr(node: &Node, text: &str) -> Expr {
    let (line, span) = node
        .site()
        .map_or((1, 0..0), |site| (site.line, site.span.unwrap_or_default()));
    let value = match node.value() {
        yaml::Value::Null => Value::Word("null".into()),
        yaml::Value::Scalar { text, plain: true } => Value::Word(text.to_string()),
        yaml::Value::Scalar { text, .. } if text.contains("${") => Value::Other,
        yaml::Value::Scalar { text, .. } => Value::Text(text.to_string()),
        yaml::Value::List(items) => {
            Value::List(items.iter().map(|item| expr(item, text)).collect())
        }
        yaml::Value::Map(map) => Value::Object(
            map.iter()
                .map(|(key, value)| (key.to_string(), expr(value, text)))
                .collect(),
        ),
    };
    Expr {
        value,
        source: text.get(span.clone()).unwrap_or_default().to_owned(),
        span,
        line,
    }
}
