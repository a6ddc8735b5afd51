//! The JSON syntax of Terraform and Terragrunt, read into the same blocks as the native one.

use std::ops::Range;
use std::sync::Arc;

use super::cursor::Cursor;
use super::template::{End, joined};
use super::{Block, Expr, Form, SourceFile};
use crate::model::{RelPath, Result};
use crate::syntax::yaml::{self, Node};

/// The keys that are blocks, each with its number of labels. JSON syntax does not distinguish
/// blocks from attributes, so they must be listed.
const BLOCKS: [(&str, usize); 21] = [
    ("locals", 0),
    ("remote_state", 0),
    ("generate", 1),
    ("dependency", 1),
    ("dependencies", 0),
    ("exclude", 0),
    ("include", 1),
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

pub fn parse(file: &Arc<SourceFile>) -> Result<Block> {
    Ok(body(
        &Node::parse(&file.path, &file.text)?,
        file,
        Block::default(),
    ))
}

fn body(node: &Node, file: &Arc<SourceFile>, mut block: Block) -> Block {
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
                file,
                *labels,
                &Block {
                    kind: (*kind).to_owned(),
                    ..Block::default()
                },
                &mut block.blocks,
            ),
            None => block.attributes.push((key.to_string(), expr(value, file))),
        }
    }
    block
}

fn blocks(
    node: &Node,
    file: &Arc<SourceFile>,
    labels: usize,
    head: &Block,
    found: &mut Vec<Block>,
) {
    for item in node.items() {
        blocks(item, file, labels, head, found);
    }
    // An include's label is optional.
    if labels == 0 || (head.kind == "include" && node.str_at(&["path"]).is_some()) {
        if node.as_map().is_some() {
            let line = node.site().map_or(1, |site| site.line);
            found.push(body(
                node,
                file,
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
            file,
            labels - 1,
            &Block {
                labels: [head.labels.as_slice(), &[label.to_string()]].concat(),
                ..head.clone()
            },
            found,
        );
    }
}

fn expr(node: &Node, file: &Arc<SourceFile>) -> Expr {
    let (line, span) = node
        .site()
        .map_or((1, 0..0), |site| (site.line, site.span.unwrap_or_default()));
    let value = match node.value() {
        yaml::Value::Null => Form::Word("null".into()),
        yaml::Value::Scalar { text, plain: true } => Form::Word(text.to_string()),
        yaml::Value::Scalar { text, .. } if text.contains("${") || text.contains("%{") => {
            template(text, &span, file)
        }
        yaml::Value::Scalar { text, .. } => Form::Text(text.to_string()),
        yaml::Value::List(items) => Form::List(items.iter().map(|item| expr(item, file)).collect()),
        yaml::Value::Map(map) => Form::Object(
            map.iter()
                .map(|(key, value)| (key.to_string(), expr(value, file)))
                .collect(),
        ),
    };
    Expr {
        form: value,
        span,
        line,
        file: file.clone(),
    }
}

/// Parses a JSON string as a template. If the string has JSON escapes, its pieces get no position
/// in the file and cannot be edited.
fn template(text: &str, span: &Range<usize>, file: &Arc<SourceFile>) -> Form {
    if file.text.get(span.clone()) == Some(&format!("\"{text}\"")) {
        let mut cursor = Cursor::new(file);
        cursor.at = span.start + 1;
        return cursor.parts(End::Quote).map_or(Form::Other, joined);
    }
    Cursor::new(&SourceFile::new(&RelPath::root(), text))
        .parts(End::File)
        .map_or(Form::Other, joined)
}
