package verify

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const (
	// parallelWrites is the most streams that a VM opens.
	parallelWrites = 256
	storageLimit   = 2 * time.Minute
	partContent    = "mayfly verify\n"
)

// scratch is where an operator may write. The bucket's lifecycle rule empties it after a day.
func (v *Verification) scratch() string { return protocol.WorkdirPartPrefix(v.ID) }

func (v *Verification) tryStorage(ctx context.Context) Storage {
	ctx, cancel := context.WithTimeout(ctx, storageLimit)
	defer cancel()
	return Storage{Throttled: readingOf(v.writeTogether(ctx)), PartsLeft: readingOf(v.compose(ctx))}
}

func objectWith(name, content string) store.Object {
	return store.Object{Name: name, Size: int64(len(content)), CRC32C: crc32.Checksum([]byte(content), store.Castagnoli)}
}

// writeTogether uses Upload, which does not try again, so that a refusal shows.
func (v *Verification) writeTogether(ctx context.Context) (throttled int, err error) {
	var refusals atomic.Int32
	var failure atomic.Pointer[error]
	var writing sync.WaitGroup
	for i := range parallelWrites {
		writing.Go(func() {
			object := objectWith(fmt.Sprintf("%s%05d", v.scratch(), i), partContent)
			_, err := v.google.data.Upload(ctx, object, strings.NewReader(partContent), store.Always)
			if statusOf(err) == http.StatusTooManyRequests {
				refusals.Add(1)
			} else if err != nil {
				failure.Store(&err)
			}
		})
	}
	writing.Wait()
	if err := failure.Load(); err != nil {
		return 0, *err
	}
	return int(refusals.Load()), nil
}

// compose joins two parts, as the end of an upload does, and then copies the result, as a snapshot does an unchanged file.
func (v *Verification) compose(ctx context.Context) (partsLeft int, err error) {
	data, parts := v.google.data, []string{v.scratch() + "part-a", v.scratch() + "part-b"}
	for _, part := range parts {
		if _, err := data.Write(ctx, part, []byte(partContent), store.Always); err != nil {
			return 0, err
		}
	}
	joined, copied := objectWith(v.scratch()+"joined", partContent+partContent), objectWith(v.scratch()+"copied", partContent+partContent)
	if err := data.Compose(ctx, joined, store.Sources{Names: parts, Delete: true}, store.Always); err != nil {
		return 0, err
	}
	if err := data.Compose(ctx, copied, store.Sources{Names: []string{joined.Name}}, store.Always); err != nil {
		return 0, err
	}
	for _, part := range parts {
		if _, err := data.Stat(ctx, part); err == nil {
			partsLeft++
		} else if !errors.Is(err, store.ErrNotFound) {
			return 0, err
		}
	}
	return partsLeft, nil
}

// readDeployment reads what needs no job.
func (v *Verification) readDeployment(ctx context.Context) {
	v.evidence.Keeping = readingOf(v.google.data.Keeping(ctx))
	prices, _, err := v.client.Conditions(ctx)
	v.evidence.Prices = readingOf(prices, err)
	sweep, err := v.google.control.Stat(ctx, protocol.LastSweepName)
	v.evidence.SweptAt = readingOf(sweep.Updated, store.Ignore(err, store.ErrNotFound))
}
