// Package formats holds this release to the documents that earlier ones stored.
package formats

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/pages"
	"mayfly.dev/mayfly/internal/cloud/records"
	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/admission"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/ledger"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// rewriter decodes a document, and encodes it again.
type rewriter func(stored []byte) ([]byte, error)

func as[T any](stored []byte) ([]byte, error) {
	document, err := protocol.Decode[T](stored)
	if err != nil {
		return nil, err
	}
	return protocol.Encode(document)
}

func asRecord(stored []byte) ([]byte, error) {
	record, err := records.Decode(stored)
	if err != nil {
		return nil, err
	}
	return protocol.Encode(record)
}

// kinds goes by the first word of a golden file's name.
var kinds = map[string]rewriter{
	"assignment": as[protocol.Assignment], "claim": as[protocol.Claim], "controls": as[protocol.Controls],
	"early": as[protocol.EarlyCancel], "heartbeat": as[protocol.Heartbeat], "manifest": as[snapshot.Manifest],
	"marker": as[protocol.Submission], "receipt": as[protocol.Receipt], "record": asRecord,
	"rejection": as[protocol.Rejection], "report": as[protocol.Report], "result": as[job.Status],
	"ledger": as[admission.Ledger], "task": as[protocol.Task], "cost": as[ledger.Entry], "costs": as[pages.Page[ledger.Entry]],
	"usage": as[protocol.Usage], "condemned": as[protocol.Condemned], "size": as[retention.Size], "sizes": as[pages.Page[retention.Size]],
}

func eachGolden(t *testing.T, test func(t *testing.T, stored []byte, rewrite rewriter)) {
	paths, err := filepath.Glob("testdata/v*/*.json")
	require.NoError(t, err)
	found := map[string]bool{}
	for _, path := range paths {
		kind, _, _ := strings.Cut(strings.TrimSuffix(filepath.Base(path), ".json"), "-")
		found[kind] = true
		require.Contains(t, kinds, kind)
		t.Run(path, func(t *testing.T) { test(t, read(t, path), kinds[kind]) })
	}
	require.Equal(t, slices.Sorted(maps.Keys(kinds)), slices.Sorted(maps.Keys(found)), "every kind has a golden file")
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func decode[T any](t *testing.T, data []byte) T {
	document, err := protocol.Decode[T](data)
	require.NoError(t, err)
	return document
}

// plain reads a document of any kind, and so of any version.
func plain(t *testing.T, data []byte) (document map[string]any) {
	require.NoError(t, json.Unmarshal(data, &document))
	return document
}

// leaves flattens a document, so that one with more fields can be compared with it.
func leaves(t *testing.T, data []byte) []string {
	var flat []string
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				walk(path+"."+key, child)
			}
		case []any:
			for i, child := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), child)
			}
		default:
			flat = append(flat, fmt.Sprintf("%s = %#v", path, value))
		}
	}
	walk("", plain(t, data))
	return flat
}

// unmigrated returns the leaves that must stay where they are. The tests of migrations look after the rest.
func unmigrated(t *testing.T, stored []byte) []string {
	document := plain(t, stored)
	isRecordOrMarker := document["job"] != nil && document["data_bucket"] == nil
	if !isRecordOrMarker || document["kind"] != nil {
		return leaves(t, stored)
	}
	migrated := `^\.(version|last_launch = 0|launches\[\d+\]\.(for_move|scout|first_look))`
	if document["task"] != nil && document["retry"] == nil {
		migrated += `|^\.(last_launch|launches|attempts\[\d+\]\.launch)`
	}
	return slices.DeleteFunc(leaves(t, stored), regexp.MustCompile(migrated).MatchString)
}

func TestGoldenFilesOpenWhole(t *testing.T) {
	eachGolden(t, func(t *testing.T, stored []byte, rewrite rewriter) {
		understood, err := rewrite(stored)
		require.NoError(t, err)
		assert.Subset(t, leaves(t, understood), unmigrated(t, stored))
		assert.Regexp(t, `^\{"version":[1-9]`, string(stored))
	})
}

func TestANewerVersionIsRefused(t *testing.T) {
	eachGolden(t, func(t *testing.T, stored []byte, rewrite rewriter) {
		document := plain(t, stored)
		latest := protocol.Version
		if _, isManifest := document["entries"].([]any); isManifest {
			latest = snapshot.Manifest{}.LatestVersion()
		}
		if document["data_bucket"] != nil {
			latest = protocol.Assignment{}.LatestVersion()
		} else if document["job"] != nil {
			latest = protocol.Submission{}.LatestVersion() // A record or a marker.
		}
		for key := range document {
			document[key] = []string{"of a shape that this release cannot decode"}
		}
		document["version"] = latest + 1
		newer, err := json.Marshal(document)
		require.NoError(t, err)
		_, err = rewrite(newer)
		assert.ErrorIs(t, err, protocol.ErrTooNew)
	})
}

// A digest that changed would go unnoticed elsewhere: files would only be sent or fetched again.
func TestADigestKeepsItsMeaning(t *testing.T) {
	manifest := decode[snapshot.Manifest](t, read(t, "testdata/v2/manifest-packed.json"))
	weights := manifest.Entries[len(manifest.Entries)-1]
	assert.Equal(t, weights.Digest, transfer.SumOf(bytes.Repeat([]byte("w"), int(weights.Size))).Digest)
}
