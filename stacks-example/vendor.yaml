apiVersion: atmos/v1
kind: AtmosVendorConfig
metadata:
  name: platform
spec:
  sources:
    # `upstream/` stands in for a module repository, so that this works offline. A real source reads:
    #   github.com/acme/modules.git//{{.Component}}?ref={{.Version}}
    - &module
      component: vpc
      version: 1.0.0
      source: "./upstream/{{.Component}}/{{.Version}}"
      targets:
        - "components/terraform/{{.Component}}/{{.Version}}"
      included_paths:
        - "**/*.tf"

    - <<: *module
      component: database
      version: 2.1.0
