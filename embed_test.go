package mayfly

import (
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func filesIn(t *testing.T, tree fs.FS, dir string) (names []string) {
	require.NoError(t, fs.WalkDir(tree, dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func TestTheSourceHoldsAllThatADeploymentNeeds(t *testing.T) {
	const filesOfPackage = `{{$p := .ImportPath}}{{range .GoFiles}}{{$p}}/{{.}} {{end}}{{range .EmbedFiles}}{{$p}}/{{.}} {{end}}`
	list := exec.Command("go", "list", "-deps", "-f", filesOfPackage, "./functions", "./cmd/mayfly-agent")
	list.Env = append(list.Environ(), "GOOS=linux")
	imported, err := list.Output()
	require.NoError(t, err)

	var needed []string
	for _, file := range strings.Fields(string(imported)) {
		if name, ours := strings.CutPrefix(file, "mayfly.dev/mayfly/"); ours {
			needed = append(needed, name)
		}
	}
	require.Contains(t, needed, "cmd/mayfly-agent/main.go")
	for _, name := range filesIn(t, os.DirFS("."), "terraform") {
		if strings.HasSuffix(name, ".tf") && !strings.Contains(name, "/.terraform/") {
			needed = append(needed, name)
		}
	}
	for _, name := range needed {
		_, err := fs.Stat(Source, name)
		assert.NoError(t, err, "add a pattern for it to embed.go")
	}
}

func TestTheSourceHoldsNoTests(t *testing.T) {
	for _, name := range filesIn(t, Source, ".") {
		assert.NotRegexp(t, `_test\.go$|/testdata/|\.tftest\.`, name)
	}
}
