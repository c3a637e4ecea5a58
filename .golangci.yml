version: "2"
run:
  build-tags: [disable_grpc_modules, tools, vm]
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, revive, testifylint, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      # Printing to the terminal, and closing or removing what was only read or is temporary.
      exclude-functions:
        - fmt.Fprintf
        - fmt.Fprintln
        - os.Remove
        - os.RemoveAll
  exclusions:
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)$'
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [mayfly.dev/mayfly]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
