package image

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/provider/gce/builder"
)

func TestOnlyWhatNoBuildCanBeUsingGoesUnasked(t *testing.T) {
	old, young := builder.Resource{Created: time.Now().Add(-4 * time.Hour)}, builder.Resource{Created: time.Now().Add(-2 * time.Hour)}
	assert.False(t, mayBeInUse([]builder.Resource{old}))
	assert.True(t, mayBeInUse([]builder.Resource{old, young}))
}

func TestABuildNeedsGcloudsOwnSignIn(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gcloud"), []byte("#!/bin/sh\n[ -n \"$SIGNED_IN\" ]\n"), 0o755))
	t.Setenv("PATH", dir)
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", "")
	require.ErrorContains(t, CheckTunnel(t.Context()), "gcloud auth login --update-adc")
	t.Setenv("SIGNED_IN", "yes")
	assert.NoError(t, CheckTunnel(t.Context()))
}
