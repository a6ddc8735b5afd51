base_path: "./"

components:
  terraform:
    base_path: components/terraform
    auto_generate_backend_file: true

stacks:
  base_path: stacks
  included_paths:
    - "{dev,staging,prod}/*"
  excluded_paths:
    - "**/_defaults.yaml"
  name_pattern: "{stage}-{environment}"
