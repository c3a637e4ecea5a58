package protocol

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestControlsEndTheSameInAnyOrderOfDelivery(t *testing.T) {
	at := func(second int) time.Time { return time.Date(2026, 12, 1, 10, 0, second, 0, time.UTC) }
	type order struct {
		action Action
		second int
	}
	for name, story := range map[string]struct {
		orders []order
		paused bool
	}{
		"the resume is last": {[]order{{ActionPause, 1}, {ActionPause, 2}, {ActionResume, 3}, {ActionCancelAll, 5}, {ActionCancelAll, 4}}, false},
		"the pause is last":  {[]order{{ActionPause, 1}, {ActionResume, 2}, {ActionPause, 3}, {ActionCancelAll, 5}}, true},
		"a tie":              {[]order{{ActionResume, 3}, {ActionPause, 3}, {ActionCancelAll, 5}}, true},
	} {
		var deliver func(c Controls, left []order)
		deliver = func(c Controls, left []order) {
			for i, o := range left {
				deliver(c.After(o.action, Stamp{PublishedAt: at(o.second)}), append(left[:i:i], left[i+1:]...))
			}
			if len(left) > 0 {
				return
			}
			assert.Equal(t, []bool{story.paused, true, false}, []bool{c.Paused, c.Cancels(at(5)), c.Cancels(at(6))}, name)
			for _, o := range story.orders {
				assert.Equal(t, c, c.After(o.action, Stamp{PublishedAt: at(o.second)}), "%s: a duplicate changes nothing", name)
			}
		}
		deliver(Controls{}, story.orders)
	}
	assert.False(t, Controls{}.Cancels(time.Time{}))
}

func TestEveryIDFitsComputesLabels(t *testing.T) {
	for _, id := range []string{"train", "train_r2", "train-r2", "train.r2", "train.7.r12", strings.Repeat("a", 63) + ".r2"} {
		labels := JobLabels(id)
		for _, value := range labels {
			assert.Regexp(t, `^[a-z0-9_-]{1,63}$`, value)
		}
		assert.Equal(t, id, LabelledJob(labels))
	}
}
