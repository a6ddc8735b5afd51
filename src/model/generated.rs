//! The files that tools leave in a component's folder.

const NAMES: [&str; 7] = [
    ".terraform",
    ".terragrunt-cache",
    ".atmos",
    "backend.tf.json",
    "providers_override.tf.json",
    "terraform_override.tf.json",
    "crash.log",
];

const ENDINGS: [&str; 4] = [
    ".terraform.tfvars.json",
    ".helmfile.vars.yaml",
    ".planfile",
    ".tfplan",
];

/// Whether a file or folder of this name is state, or is written by Terraform or Atmos on each run.
pub fn is_generated(name: &str) -> bool {
    NAMES.contains(&name)
        || name.contains(".tfstate")
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
}
