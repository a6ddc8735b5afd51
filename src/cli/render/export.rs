//! Rows of text for other programs: CSV and Markdown.

use crate::history::markdown::escape;
use crate::model::text::inert;
use crate::model::{Diagnostic, Result};

/// A table without styles.
pub struct Sheet {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Sheet {
    pub fn add_column(&mut self, title: &'static str, fields: impl IntoIterator<Item = String>) {
        self.header.push(title);
        for (row, field) in self.rows.iter_mut().zip(fields) {
            row.push(field);
        }
    }

    pub fn csv(&self) -> Result<Vec<u8>> {
        self.write_csv().map_err(|error| {
            Diagnostic::error(format!("cannot make the CSV: {error}"))
                .hint("use `--format json`")
                .into()
        })
    }

    fn write_csv(&self) -> std::io::Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(&self.header)?;
        for row in &self.rows {
            writer.write_record(row.iter().map(|field| not_a_formula(field)))?;
        }
        writer.into_inner().map_err(csv::IntoInnerError::into_error)
    }

    pub fn markdown(&self) -> String {
        let mut table = markdown_row(&self.header);
        table += &markdown_row(&vec!["---"; self.header.len()]);
        for row in &self.rows {
            table += &markdown_row(row);
        }
        table
    }
}

fn markdown_row(fields: &[impl AsRef<str>]) -> String {
    let fields: Vec<String> = fields.iter().map(|field| escape(field.as_ref())).collect();
    format!("| {} |\n", fields.join(" | "))
}

/// A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe stands
/// first.
fn not_a_formula(field: &str) -> String {
    let field = inert(field);
    if field.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{field}")
    } else {
        field
    }
}
