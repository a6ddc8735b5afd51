spec:
  sources:
    - {component: vpc, source: 'git::https://git.example.com/net?ref={{.Version}}', version: 0.1.0, targets: ['components/terraform/vpc/{{.Version}}']}
    - {component: map, source: 'git::https://git.example.com/map?ref={{.Version}}', version: 1.0.0, targets: ['components/terraform/map']}
