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
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/admission"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/ledger"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// rewriter decodes a document and returns it twice: as its type holds it, and as a rewrite would store it.
type rewriter func(stored []byte) (understood, rewritten []byte, err error)

func as[T any](stored []byte) (understood, rewritten []byte, err error) {
	document, err := protocol.Decode[T](stored)
	if err != nil {
		return nil, nil, err
	}
	if understood, err = protocol.Encode(document); err == nil {
		rewritten, err = protocol.Rewrite(stored, document, document)
	}
	return understood, rewritten, err
}

// kinds goes by the first word of a golden file's name.
var kinds = map[string]rewriter{
	"assignment": as[protocol.Assignment], "claim": as[protocol.Claim], "controls": as[protocol.Controls],
	"early": as[protocol.EarlyCancel], "heartbeat": as[protocol.Heartbeat], "manifest": as[snapshot.Manifest],
	"marker": as[protocol.Submission], "receipt": as[protocol.Receipt], "record": as[job.Record],
	"rejection": as[protocol.Rejection], "report": as[protocol.Report], "result": as[job.Status],
	"ledger": as[admission.Ledger], "task": as[protocol.Task], "cost": as[ledger.Entry], "costs": as[ledger.Page[ledger.Entry]],
	"usage": as[protocol.Usage], "condemned": as[protocol.Condemned], "size": as[retention.Size], "sizes": as[retention.Page[retention.Size]],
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

func TestGoldenFilesOpenWhole(t *testing.T) {
	eachGolden(t, func(t *testing.T, stored []byte, rewrite rewriter) {
		understood, _, err := rewrite(stored)
		require.NoError(t, err)
		assert.Subset(t, leaves(t, understood), leaves(t, stored))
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
		_, _, err = rewrite(newer)
		assert.ErrorIs(t, err, protocol.ErrTooNew)
	})
}

func TestUnknownFieldsAreKeptAtEveryDepth(t *testing.T) {
	eachGolden(t, func(t *testing.T, stored []byte, rewrite rewriter) {
		later := bytes.ReplaceAll(stored, []byte(`{"`), []byte(`{"later":"kept","`))
		// These hold names, not fields.
		later = regexp.MustCompile(`("(?:matrix|entries|spent)":\{)"later":"kept",`).ReplaceAll(later, []byte("$1"))
		_, rewritten, err := rewrite(later)
		require.NoError(t, err)
		assert.Subset(t, leaves(t, rewritten), leaves(t, later))
	})
}

func TestAnOldRecordStillGivesItsResult(t *testing.T) {
	record := decode[job.Record](t, read(t, "testdata/v1/record-finished.json"))
	result, err := protocol.Encode(record.Status("loopback-mayfly-local-data", time.Time{}))
	require.NoError(t, err)
	assert.Subset(t, leaves(t, result), leaves(t, read(t, "testdata/v1/result.json")))
}

func TestAnOldRecordHasItsCosts(t *testing.T) {
	record := decode[job.Record](t, read(t, "testdata/v1/record-finished.json"))
	total := ledger.Tally([]ledger.Entry{record.Entry(placement.WholeMarket(), time.Time{})}, ledger.Query{Now: record.FinishedAt}).Total
	assert.InDelta(t, decode[job.Status](t, read(t, "testdata/v1/result.json")).CostUSD, total.USD, 0.0001)
	assert.Positive(t, total.Useful.USD)
	assert.Positive(t, total.BoundUSD, "that release did not note how a VM's end was known")
}

func TestAnOldMarkerStillNamesTheSameJob(t *testing.T) {
	old := decode[job.Record](t, read(t, "testdata/v1/record-running.json"))
	assert.Equal(t, old.Digest, job.NewRecord(decode[protocol.Submission](t, read(t, "testdata/v1/marker.json"))).Digest)
}

// A digest that changed would go unnoticed elsewhere: files would only be sent or fetched again.
func TestADigestKeepsItsMeaning(t *testing.T) {
	manifest := decode[snapshot.Manifest](t, read(t, "testdata/v2/manifest-packed.json"))
	weights := manifest.Entries[len(manifest.Entries)-1]
	assert.Equal(t, weights.Digest, transfer.SumOf(bytes.Repeat([]byte("w"), int(weights.Size))).Digest)
}
