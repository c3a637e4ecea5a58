package transfer

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
)

func TestNamesStayApartOnADiskThatIgnoresCase(t *testing.T) {
	var objects []store.Object
	for _, name := range []string{"A/x", "Read.me", "a/x", "read.me", "read~2.me"} {
		objects = append(objects, store.Object{Name: name, Size: 1})
	}
	plan, err := arrange(Place(objects, ""), strings.ToLower)
	require.NoError(t, err)
	var paths []string
	for _, file := range plan.files {
		paths = append(paths, file.Path)
	}
	assert.Equal(t, []string{"A/x", "Read.me", "read~2.me", "a/x~2", "read~3.me"}, paths)
}
