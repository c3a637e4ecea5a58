package test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write THIRD_PARTY_NOTICES again")

const noticesHeader = `These are the licences and notices of the Go modules that Mayfly's programs link, on any system. Each text follows the
names of the files that hold it. A module's source is at https://pkg.go.dev/MODULE, in the version that
"go version -m PROGRAM" prints. Go's own library has the licence of golang.org/x/sys. "make docs" writes this file.
`

var noticeFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([.-](txt|md|\w+\.(txt|md)|mit|apache))?$`)

// fontLicences lie in a folder below the package that they belong to: those of the charts' fonts, and of FreeType.
var fontLicences = []string{"fonts/OFL.txt", "licenses/ftl.txt"}

// The notices are kept in the repository, as "mayfly bundle" must write them where there is no Go.
func TestEveryLinkedModuleHasItsNotices(t *testing.T) {
	filesByText := map[string][]string{}
	for name, file := range linkedNotices(t) {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		text := strings.Trim(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n")
		text = strings.ToValidUTF8(text, "©") // FreeType's has that one sign in Latin-1.
		filesByText[text] = append(filesByText[text], name)
	}
	var sections []string
	for text, names := range filesByText {
		slices.Sort(names)
		sections = append(sections, fmt.Sprintf("\n%s\n%s\n\n%s\n", strings.Repeat("=", 80), strings.Join(names, "\n"), text))
	}
	slices.Sort(sections)
	want := noticesHeader + strings.Join(sections, "")

	const file = "../THIRD_PARTY_NOTICES"
	if *update {
		require.NoError(t, os.WriteFile(file, []byte(want), 0o644))
	}
	got, err := os.ReadFile(file)
	require.NoError(t, err)
	if string(got) != want {
		t.Fatal(`THIRD_PARTY_NOTICES is out of date; run "make docs", and read any licence that it adds`)
	}
}

// linkedNotices returns the paths of the notices, by their names within their modules.
func linkedNotices(t *testing.T) map[string]string {
	const foreign = `{{with .Module}}{{if not .Main}}{{.Path}}|{{.Dir}}|{{$.Dir}}{{end}}{{end}}`
	packages := map[string]bool{}
	for _, system := range []string{"linux", "darwin", "windows"} {
		list := exec.Command("go", "list", "-tags=disable_grpc_modules", "-deps", "-f", foreign, "../cmd/mayfly")
		if system == "linux" {
			list.Args = append(list.Args, "../cmd/mayfly-agent", "../functions")
		}
		list.Env, list.Stderr = append(list.Environ(), "GOOS="+system, "GOARCH=amd64", "CGO_ENABLED=0"), os.Stderr
		lines, err := list.Output()
		require.NoError(t, err)
		for line := range strings.Lines(string(lines)) {
			packages[strings.TrimSpace(line)] = true
		}
	}
	notices := map[string]string{}
	for line := range packages {
		fields := strings.Split(line, "|")
		found := noticesAbove(t, fields[0], fields[1], fields[2])
		require.NotEmpty(t, found, "%s has no licence, so it may not be shipped", fields[0])
		maps.Copy(notices, found)
	}
	return notices
}

// noticesAbove looks from a package's folder up to its module's, as code that a module has copied keeps its own licence.
func noticesAbove(t *testing.T, module, moduleDir, dir string) map[string]string {
	found := map[string]string{}
	for ; strings.HasPrefix(dir, moduleDir); dir = filepath.Dir(dir) {
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		names := slices.Clone(fontLicences)
		for _, entry := range entries {
			if !entry.IsDir() && noticeFile.MatchString(entry.Name()) {
				names = append(names, entry.Name())
			}
		}
		for _, name := range names {
			file := filepath.Join(dir, name)
			if _, err := os.Stat(file); err == nil {
				found[path.Join(module, filepath.ToSlash(strings.TrimPrefix(file, moduleDir)))] = file
			}
		}
	}
	return found
}
