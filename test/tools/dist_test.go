//go:build tools

package tools

import (
	"archive/zip"
	"debug/buildinfo"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
	"mayfly.dev/mayfly/test/sample"
)

func TestWhatIsShippedCarriesItsLicences(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	build := c.Command(filepath.Join(sample.Root(), ".ci/dist"), "linux/amd64")
	build.Env = slices.Concat(onlineEnv, []string{"VERSION=test", "DIST=" + filepath.Join(c.Dir, "dist")})
	build.Expect(0)
	c.Command("tar", "-xzf", "dist/mayfly-test-linux-amd64.tar.gz").Expect(0)
	release := filepath.Join(c.Dir, "mayfly-test-linux-amd64")
	assertLicensed(t, os.DirFS(release), filepath.Join(release, "mayfly"), filepath.Join(release, "mayfly-agent"))

	c.Write("bundle/LICENSE", "the user's own")
	c.Do("bundle", "bundle")
	assert.Equal(t, "the user's own", c.Read("bundle/LICENSE"))
	assertLicensed(t, os.DirFS(filepath.Join(c.Dir, "bundle/mayfly-licences")), filepath.Join(c.Dir, "bundle/mayfly-agent"))
	source, err := zip.OpenReader(filepath.Join(c.Dir, "bundle/source.zip"))
	require.NoError(t, err)
	defer source.Close()
	assertLicensed(t, source)
}

// assertLicensed goes by what the linker recorded in the programs, which is not how the notices were gathered.
func assertLicensed(t *testing.T, folder fs.FS, programs ...string) {
	read := func(name string) string {
		data, err := fs.ReadFile(folder, name)
		require.NoError(t, err)
		return string(data)
	}
	assert.Contains(t, read("LICENSE"), "Apache License")
	assert.Contains(t, read("NOTICE"), "Nils Knieling")
	notices := read("THIRD_PARTY_NOTICES")
	for _, program := range programs {
		info, err := buildinfo.ReadFile(program)
		require.NoError(t, err)
		require.NotEmpty(t, info.Deps)
		for _, module := range info.Deps {
			noticed := strings.Contains(strings.ToUpper(notices), strings.ToUpper("\n"+module.Path+"/licen"))
			assert.True(t, noticed, "%s has no notice", module.Path) // Contains would print all of the notices.
		}
	}
}
