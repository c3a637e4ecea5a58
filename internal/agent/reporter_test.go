package agent

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
)

func TestACheckpointIsShownWithoutTheSecretInItsName(t *testing.T) {
	r := newReporter(nil, "", slog.Default(), time.Now)
	r.hide(map[string]string{"TOKEN": "hf_x"})
	saved := r.presentableSnapshots([]protocol.Snapshot{{Path: "2-hf_x", Skipped: []string{"1-hf_x"}}})[0]
	assert.Equal(t, "2-hf_x", saved.Path, "a restore needs it")
	assert.Equal(t, protocol.Snapshot{Path: "2-[secret]", Skipped: []string{"1-[secret]"}}, saved.ForShow())
}

func TestWarningsHideSecretsBeforeTheyAreCut(t *testing.T) {
	const secret = `hf_"secret"-value`
	var log bytes.Buffer
	r := newReporter(nil, "", slog.New(slog.NewTextHandler(&log, nil)), time.Now)
	r.hide(map[string]string{"TOKEN": secret})
	r.warn(fmt.Sprintf("%q is left out", secret))
	r.warn(strings.Repeat("x", maxText-5) + secret)
	report, _ := r.current()
	assert.Equal(t, `"[secret]" is left out`, report.Warnings[0])
	assert.NotContains(t, report.Warnings[1]+log.String(), "hf_")
}

func TestTheLargestReportFitsItsLimit(t *testing.T) {
	// JSON spends six bytes on each of these, and Linux allows no longer path.
	path := strings.Repeat("\x01", 4095)
	r := &reporter{log: slog.New(slog.DiscardHandler), now: time.Now}
	for i := range 100 {
		r.warn(strconv.Itoa(i) + " " + path)
	}
	report, _ := r.current()
	assert.True(t, strings.HasPrefix(report.Warnings[0], "0 ") && strings.HasPrefix(report.Warnings[maxWarnings-1], "99 "), "the first and the latest are kept")
	report.Restored, report.Message = path, clip(path)
	for range protocol.KeptSnapshots {
		report.Snapshots = append(report.Snapshots, protocol.Snapshot{Prefix: protocol.SnapshotPrefix(strings.Repeat("j", 63), 100, 1), Path: path, Bytes: math.MaxInt64})
	}
	encoded, err := protocol.Encode(report)
	require.NoError(t, err)
	assert.Less(t, len(encoded), protocol.MaxReportBytes)
}
