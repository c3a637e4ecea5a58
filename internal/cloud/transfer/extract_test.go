package transfer_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"mayfly.dev/mayfly/internal/cloud/transfer"
)

// archiveOf gives each file up to eight bytes. One that claims more ends the archive early.
func archiveOf(t require.TestingT, headers ...tar.Header) *bytes.Buffer {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	entries := tar.NewWriter(zipped)
	for _, header := range headers {
		require.NoError(t, entries.WriteHeader(&header))
		_, err := entries.Write([]byte("intruder")[:min(header.Size, 8)])
		require.NoError(t, err)
	}
	_ = entries.Close() // It fails where a file is short, which is meant.
	require.NoError(t, zipped.Close())
	return &archive
}

func TestAnArchivePastALimitIsRefusedBeforeItIsWritten(t *testing.T) {
	limits := transfer.Limits{Bytes: 16, Files: 3}
	a, b := tar.Header{Name: "a", Size: 8}, tar.Header{Name: "b", Size: 8}
	root, _ := inner(t)
	require.NoError(t, limits.Extract(archiveOf(t, a, b, tar.Header{Name: "c/"}), root))

	for refusal, headers := range map[string][]tar.Header{
		`with "last" the archive is over the limit of 1.6e-08 GB`: {a, b, {Name: "last", Size: 1}},
		"over the limit of 3 files":                               {a, b, {Name: "c/"}, {Name: "last"}},
		"over the limit of 4096 bytes":                            {{Name: strings.Repeat("last/", 1000)}},
	} {
		root, _ := inner(t)
		err := limits.Extract(archiveOf(t, headers...), root)
		require.ErrorIs(t, err, transfer.ErrOverLimit)
		require.ErrorContains(t, err, refusal)
		_, err = root.Lstat("last")
		require.ErrorIs(t, err, os.ErrNotExist)
	}
}

func TestAnArchiveCutInsideAFileIsAtFault(t *testing.T) {
	root, _ := inner(t)
	require.ErrorIs(t, transfer.Extract(archiveOf(t, tar.Header{Name: "a", Size: 1000}), root), transfer.ErrNotArchive)
}

func TestNoArchiveChangesAnythingOutsideItsFolder(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(property *rapid.T) {
		root, outer := inner(t)
		beside := filepath.Join(outer, "beside")
		require.NoError(property, os.WriteFile(beside, []byte("mine"), 0o600))
		names := rapid.SampledFrom([]string{"a", "b", "a/b", "a/beside", "b/beside", "a/new", "a/b/new"})
		targets := rapid.SampledFrom([]string{".", "..", "../beside", "../new", "a", "a/..", "a/beside", outer, beside})
		headers := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) tar.Header {
			kind := rapid.SampledFrom([]byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeLink}).Draw(t, "kind")
			if kind == tar.TypeReg {
				return tar.Header{Name: names.Draw(t, "name"), Size: 8}
			}
			return tar.Header{Typeflag: kind, Name: names.Draw(t, "name"), Linkname: targets.Draw(t, "target")}
		}), 2, 6).Draw(property, "entries")

		// One by one, so that a refusal does not spare the rest their turn.
		for _, header := range headers {
			_ = transfer.Extract(archiveOf(property, header), root)
		}
		found, err := filepath.Glob(filepath.Join(outer, "*"))
		require.NoError(property, err)
		assert.Equal(property, []string{beside, root.Name()}, found)
		content, err := os.ReadFile(beside)
		require.NoError(property, err)
		assert.Equal(property, "mine", string(content))
	})
}
