//! `vend completions`: what shells, `man` and editors need to know about vend.

use clap::{Args, CommandFactory, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;

use crate::cli::{Cli, Context};
use crate::model::{Diagnostic, Result};
use crate::project::Settings;

/// Print shell completions, the man page or vend.yaml's schema
#[derive(Args)]
#[command(after_help = "Examples:
  vend completions bash > ~/.local/share/bash-completion/completions/vend
  vend completions man > ~/.local/share/man/man1/vend.1
  vend completions schema > vend.schema.json")]
pub struct CompletionsArgs {
    /// What to print
    what: Artifact,
}

#[derive(Clone, Copy, ValueEnum)]
enum Artifact {
    Bash,
    Elvish,
    Fish,
    Powershell,
    Zsh,
    Man,
    Schema,
}

impl CompletionsArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let bytes = match self.what {
            Artifact::Bash => script(Shell::Bash),
            Artifact::Elvish => script(Shell::Elvish),
            Artifact::Fish => script(Shell::Fish),
            Artifact::Powershell => script(Shell::PowerShell),
            Artifact::Zsh => script(Shell::Zsh),
            Artifact::Man => man_page()
                .map_err(|error| Diagnostic::error(format!("cannot make the man page: {error}")))?,
            Artifact::Schema => schema(),
        };
        context.console.raw(bytes);
        Ok(())
    }
}

fn script(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "vend", &mut script);
    script
}

/// The JSON schema of `vend.yaml`. It uses draft 7, which is the newest that all common editors
/// know.
fn schema() -> Vec<u8> {
    let generator = SchemaSettings::draft07()
        .with_transform(RecursiveTransform(allow_blank))
        .into_generator();
    format!(
        "{:#}\n",
        generator.into_root_schema_for::<Settings>().as_value()
    )
    .into_bytes()
}

/// Lets a list or a map in the schema be null. A validator reads a YAML key with nothing under it
/// as null, while vend reads it as an empty list or map.
fn allow_blank(schema: &mut Schema) {
    let may_be_empty = schema.get("required").or(schema.get("minItems")).is_none();
    if let Some(kind) = schema
        .get_mut("type")
        .filter(|kind| may_be_empty && (**kind == "array" || **kind == "object"))
    {
        *kind = serde_json::json!([kind, "null"]);
    }
}

/// One man page for all commands, so that there is only one file to install.
fn man_page() -> std::io::Result<Vec<u8>> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let man = Man::new(cli.clone()).date("\"\"");
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_options_section(&mut page)?;
    let mut rest = Roff::new();
    rest.control("SH", ["OVERVIEW"]);
    verbatim(
        &mut rest,
        &cli.get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default(),
    );
    rest.control("SH", ["COMMANDS"]);
    describe(&mut rest, &cli);
    page.extend(rest.to_roff().into_bytes());
    Ok(page)
}

fn describe(page: &mut Roff, parent: &clap::Command) {
    for command in parent.get_subcommands() {
        let mut own = command.clone().term_width(72).mut_args(|flag| {
            let shown_above = flag.is_global_set() || flag.get_id() == "help";
            if shown_above { flag.hide(true) } else { flag }
        });
        page.control("SS", [command.get_bin_name().unwrap_or_default()]);
        verbatim(page, &own.render_help().to_string());
        describe(page, command);
    }
}

fn verbatim(page: &mut Roff, text: &str) {
    page.control("nf", [])
        .text([roman(text.trim_end())])
        .control("fi", []);
}
