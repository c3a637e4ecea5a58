// Package deploy builds what a deployment runs, and drives Terraform and Packer.
package deploy

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly"
)

const module = "mayfly.dev/mayfly"

// The files that Bundle makes.
const (
	SourceZip   = "source.zip"
	AgentBinary = "mayfly-agent"
)

// licences go with whatever leaves the CLI. In a bundle they have a folder, or they could replace the user's own.
var licences = []string{"LICENSE", "NOTICE", "THIRD_PARTY_NOTICES"}

const licenceFolder = "mayfly-licences"

// rootFile is the one package at the top of the zip. Unless a file there imports the framework, the
// buildpack looks for exported functions in place of registered ones.
const rootFile = `// Package function is where the Cloud Functions buildpack starts.
package function

import (
	_ "github.com/GoogleCloudPlatform/functions-framework-go/functions"

	_ "` + module + `/functions"
)
`

// Bundle writes the functions' source zip, the agent's Linux binary and their licences into a folder.
// The same source and version of Go give the same bytes.
func Bundle(ctx context.Context, dir string) error {
	archive, err := sourceZip(mayfly.Source)
	if err != nil {
		return fmt.Errorf("pack the functions' source: %w", err)
	}
	if err := writeLicences(filepath.Join(dir, licenceFolder)); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, SourceZip), archive, 0o644); err != nil {
		return err
	}
	if agent := shippedAgent(); agent != nil {
		return os.WriteFile(filepath.Join(dir, AgentBinary), agent, 0o755)
	}
	return buildAgent(ctx, filepath.Join(dir, AgentBinary))
}

func writeLicences(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range licences {
		data, err := fs.ReadFile(mayfly.Source, name)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), data, 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Unpack writes the Terraform module and the image template into a folder that does not hold them yet.
func Unpack(dir string) error {
	for _, name := range []string{"terraform", "images"} {
		part, err := fs.Sub(mayfly.Source, name)
		if err == nil {
			err = os.CopyFS(filepath.Join(dir, name), part)
		}
		if err != nil {
			return err
		}
	}
	// The module reads it from there.
	const catalog = "internal/core/placement/catalog.json"
	data, err := fs.ReadFile(mayfly.Source, catalog)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(filepath.Join(dir, catalog)), 0o777)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, catalog), data, 0o666)
}

// shippedAgentSum is set by `make dist`, to the SHA-256 of the agent that it packs beside the CLI.
var shippedAgentSum string

// shippedAgent returns nil unless the file beside the CLI is the very agent of this release.
func shippedAgent() []byte {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil || shippedAgentSum == "" {
		return nil
	}
	agent, err := os.ReadFile(filepath.Join(filepath.Dir(self), AgentBinary))
	if err != nil || fmt.Sprintf("%x", sha256.Sum256(agent)) != shippedAgentSum {
		return nil
	}
	return agent
}

// sourceZip holds only what the functions import, and no tests: the buildpack runs go mod tidy,
// which must resolve every import in it.
func sourceZip(source fs.FS) ([]byte, error) {
	files := map[string][]byte{"function.go": []byte(rootFile)}
	for _, name := range append([]string{"go.mod", "go.sum"}, licences...) {
		data, err := fs.ReadFile(source, name)
		if err != nil {
			return nil, err
		}
		files[name] = data
	}
	if err := addPackage(source, "functions", files); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		// Stored, as compressed bytes could differ between versions of Go. Writable, for tidy.
		header := &zip.FileHeader{Name: name, Method: zip.Store, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
		header.SetMode(0o644)
		entry, err := archive.CreateHeader(header)
		if err == nil {
			_, err = entry.Write(files[name])
		}
		if err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}

// addPackage adds a package's files, with any that it embeds, and those of our packages that it imports.
func addPackage(source fs.FS, dir string, files map[string][]byte) error {
	entries, err := fs.ReadDir(source, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if _, added := files[name]; added || entry.IsDir() || strings.HasSuffix(name, "_test.go") {
			continue
		}
		if files[name], err = fs.ReadFile(source, name); err != nil {
			return err
		}
		if path.Ext(name) == ".go" {
			if err := addImports(source, name, files); err != nil {
				return err
			}
		}
	}
	return nil
}

func addImports(source fs.FS, name string, files map[string][]byte) error {
	parsed, err := parser.ParseFile(token.NewFileSet(), name, files[name], parser.ImportsOnly)
	if err != nil {
		return err
	}
	for _, imported := range parsed.Imports {
		if dir, ours := strings.CutPrefix(strings.Trim(imported.Path.Value, `"`), module+"/"); ours {
			if err := addPackage(source, dir, files); err != nil {
				return err
			}
		}
	}
	return nil
}

// unpack writes the source that the CLI carries into a new temporary folder.
func unpack() (string, error) {
	dir, err := os.MkdirTemp("", "mayfly-source-")
	if err != nil {
		return "", err
	}
	return dir, os.CopyFS(dir, mayfly.Source)
}

// withoutGRPCRouting is a build tag of Google's Storage client. It leaves out the load balancing of the client's gRPC
// transport, which would be a third of the agent. Mayfly uses only the JSON API.
const withoutGRPCRouting = "disable_grpc_modules"

func buildAgent(ctx context.Context, output string) error {
	goTool, err := findGo()
	if err != nil {
		return err
	}
	if output, err = filepath.Abs(output); err != nil {
		return err
	}
	source, err := unpack()
	defer os.RemoveAll(source)
	if err != nil {
		return err
	}
	build := exec.CommandContext(ctx, goTool, "build", "-trimpath", "-tags="+withoutGRPCRouting, "-buildvcs=false",
		"-ldflags=-s -w", "-o", output, "./cmd/mayfly-agent")
	build.Dir, build.Env = source, append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "CGO_ENABLED=0", "GOWORK=off")
	if said, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the agent: %w\n%s", err, said)
	}
	return nil
}
