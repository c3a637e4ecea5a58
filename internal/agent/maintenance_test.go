package agent

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/agent/orders"
	"mayfly.dev/mayfly/internal/core/spec"
)

// warnings is a source that says, each ten minutes, whether maintenance is due.
type warnings struct {
	orders.Source
	due []bool
}

func (w warnings) WatchMaintenance(ctx context.Context, changed func(bool)) error {
	for _, due := range w.due {
		changed(due)
		time.Sleep(10 * time.Minute)
	}
	<-ctx.Done()
	return nil
}

func TestAJobLeavesAHostBeforeItsMaintenance(t *testing.T) {
	const never = 24 * time.Hour
	for name, c := range map[string]struct {
		due      []bool
		leavesAt time.Duration
	}{
		"no warning":             {[]bool{false}, never},
		"a warning":              {[]bool{false, true}, 40 * time.Minute},
		"one that is repeated":   {[]bool{false, true, true}, 40 * time.Minute},
		"one of an unknown age":  {[]bool{true}, 0},
		"one that is withdrawn":  {[]bool{false, true, false}, never},
		"and is then given anew": {[]bool{false, true, false, true}, time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			a := &agent{Agent: Agent{Log: slog.New(slog.DiscardHandler), Orders: warnings{due: c.due}}}
			a.assignment.MaintenanceLeeway = spec.Duration(30 * time.Minute)
			ctx, stop := context.WithTimeout(t.Context(), never)
			defer stop()
			a.interrupted, a.interrupt = context.WithCancelCause(ctx)
			began := time.Now()
			go a.watchMaintenance(ctx)
			<-a.interrupted.Done()
			assert.Equal(t, c.leavesAt, time.Since(began), name)
			<-ctx.Done()
		})
	}
}
