package store

import (
	"testing"
	"time"
)

func SetStallLimit(t *testing.T, limit time.Duration) {
	usual := stallLimit
	stallLimit = limit
	t.Cleanup(func() { stallLimit = usual })
}
