//go:build tools

package tools

import (
	"archive/zip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
	"mayfly.dev/mayfly/test/sample"
)

// userWithCheckout has a repository of the working tree in the folder "checkout".
func userWithCheckout(t *testing.T) *harness.Cloud {
	c := harness.New(t)
	c.Env = append(c.Env, "ROOT="+sample.Root(), "GOBIN="+filepath.Join(c.Dir, "gobin"))
	script(c, `
mkdir checkout
tar -c -C "$ROOT" --exclude={./.git,./.tools,./bin,./dist} . | tar -x -C checkout
cd checkout
git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm Copy && git tag v0.7.0`)
	return c
}

func script(c *harness.Cloud, text string) string {
	c.T.Helper()
	return c.Command("bash", "-euo", "pipefail", "-c", text).Expect(0).Stdout
}

func TestAnInstalledCLINeedsNoCheckout(t *testing.T) {
	t.Parallel()
	c := userWithCheckout(t)
	script(c, `
make -C checkout dist PLATFORMS="$(go env GOOS)/$(go env GOARCH)"
(cd checkout/dist && sha256sum --check SHA256SUMS)
mkdir unpacked && tar -xzf checkout/dist/mayfly-v0.7.0-*.tar.gz -C unpacked --strip-components 1
git clone --quiet "file://$PWD/checkout" clone
make -C clone install
rm -rf checkout clone`)

	goTool, err := exec.LookPath("go")
	require.NoError(t, err)
	withoutGo := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, "go"))
		return err == nil && dir != "/usr/bin" && dir != "/bin" // Those hold the shell's own tools.
	})
	for folder, path := range map[string][]string{"unpacked": withoutGo, "gobin": append(withoutGo, filepath.Dir(goTool))} {
		user := harness.New(t)
		user.Env = append(user.Env, "PATH="+strings.Join(append([]string{filepath.Join(c.Dir, folder)}, path...), ":"), "BUNDLE="+filepath.Join(c.Dir, folder, "bundle"))
		assert.Contains(t, script(user, "mayfly version"), "mayfly v0.7.0 (", folder)
		script(user, `
mayfly demo
mayfly local up
mayfly deploy --yes --region us-central1
mayfly bundle --module "$BUNDLE"
cd "$BUNDLE/terraform"
terraform init -no-color -backend=false
terraform validate -no-color
packer fmt -check ../images`)
	}

	script(c, "cmp {unpacked,gobin}/bundle/source.zip; cmp {unpacked,gobin}/bundle/mayfly-agent")
	archive, err := zip.OpenReader(filepath.Join(c.Dir, "unpacked/bundle/source.zip"))
	require.NoError(t, err)
	defer archive.Close()
	require.NoError(t, os.CopyFS(filepath.Join(c.Dir, "source"), archive))
	script(c, "cd source; go build ./...")
}

func TestTheREADMEsCommands(t *testing.T) {
	t.Parallel()
	c := userWithCheckout(t)
	var commands string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(c.Read("checkout/README.md"), -1) {
		commands += block[1]
	}
	require.Contains(t, commands, "\nmake test ")
	// The tests are not run again from within themselves.
	said := script(c, "cd checkout\n"+strings.Replace(commands, "\nmake test ", "\nmake --dry-run test ", 1))
	for _, part := range []string{"hello\n", "preempted", "Resumed +yes"} {
		assert.Regexp(t, part, said)
	}
	assert.Empty(t, script(c, "git -C checkout status --porcelain"), "they leave the checkout as it was")
}
