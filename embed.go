// Package mayfly carries the source from which the CLI deploys, so that it needs no checkout.
package mayfly

import "embed"

// Source holds the functions, the agent, the Terraform module and the image template, without their tests.
//
// A pattern cannot exclude files. So each depth of folders has four patterns, for the ways in which a name can differ
// from *_test.go: its last letter, its fifth from the end, its length, and its second from the end.
// A test fails if they miss a file that a deployment needs.
//
//go:embed LICENSE NOTICE THIRD_PARTY_NOTICES
//go:embed go.mod go.sum images cmd/mayfly-agent/main.go functions/*[^t].go internal/core/placement/catalog.json
//go:embed terraform/*.tf terraform/examples terraform/local terraform/modules
//go:embed internal/*/*[^t].go internal/*/*[^_]????.go internal/*/????.go internal/*/*[^s]t.go
//go:embed internal/*/*/*[^t].go internal/*/*/*[^_]????.go internal/*/*/????.go internal/*/*/*[^s]t.go
//go:embed internal/*/*/*/*[^t].go internal/*/*/*/*[^_]????.go internal/*/*/*/????.go internal/*/*/*/*[^s]t.go
var Source embed.FS
