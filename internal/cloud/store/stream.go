package store

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"cloud.google.com/go/storage"
)

// ToEnd is the length of a read that takes the rest of an object.
const ToEnd = -1

// MaxSources is how many objects Storage composes in one request.
const MaxSources = 32

// stallLimit ends a stream on which nothing moves. A stream has no deadline, as the link may be slow.
var stallLimit = 2 * time.Minute

var errStalled = errors.New("the connection stalled")

// Open streams a range of an object: the generation given or, with Always, the current one.
func (b *Bucket) Open(ctx context.Context, name string, generation Generation, offset, length int64) (io.ReadCloser, error) {
	object := b.handle.Object(name)
	if generation > 0 {
		object = object.Generation(int64(generation))
	}
	w := watch(ctx)
	reader, err := object.NewRangeReader(w.ctx, offset, length)
	if err != nil {
		defer w.stop()
		return nil, b.wrap("read", name, w.explain(err))
	}
	return watchedReader{w, reader}, nil
}

// Upload streams content into an object in one request. Storage refuses it unless it has the object's checksum.
// Nothing is buffered, so trying again is the caller's job.
func (b *Bucket) Upload(ctx context.Context, object Object, content io.Reader, match Generation) (Generation, error) {
	w := watch(ctx)
	defer w.stop()
	generation, err := b.upload(w.ctx, object, watchedReader{w, io.NopCloser(content)}, match, 0)
	return generation, b.wrap("write", object.Name, w.explain(err))
}

// upload leaves an upload that has failed to be abandoned when ctx ends.
func (b *Bucket) upload(ctx context.Context, object Object, content io.Reader, match Generation, buffer int) (Generation, error) {
	writer := b.conditional(object.Name, match).NewWriter(ctx)
	writer.ChunkSize = buffer
	writer.CRC32C, writer.SendCRC32C, writer.Metadata = object.CRC32C, true, object.Metadata
	if strings.HasSuffix(object.Name, ".json") {
		writer.ContentType = "application/json"
	}
	if _, err := io.Copy(writer, content); err != nil {
		return 0, err
	}
	if err := writer.Close(); err != nil {
		return 0, err
	}
	return Generation(writer.Attrs().Generation), nil
}

func (b *Bucket) conditional(name string, match Generation) *storage.ObjectHandle {
	if match == Always {
		return b.handle.Object(name)
	}
	return b.handle.Object(name).If(storage.Conditions{DoesNotExist: match == IfAbsent, GenerationMatch: int64(match)})
}

// Sources are the objects that another is composed of.
type Sources struct {
	Names []string
	// Delete has Storage delete them once the new object exists.
	Delete bool
}

// Compose makes an object of others, without moving their bytes, and leaves none that lacks the object's checksum.
// Storage is not relied on for that: Google's Go client says that it checks, but gcloud sends it a wrong checksum and gets by.
func (b *Bucket) Compose(ctx context.Context, object Object, sources Sources, match Generation) error {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	var handles []*storage.ObjectHandle
	for _, name := range sources.Names {
		handles = append(handles, b.handle.Object(name))
	}
	composer := b.conditional(object.Name, match).ComposerFrom(handles...)
	composer.CRC32C, composer.SendCRC32C, composer.Metadata = object.CRC32C, true, object.Metadata
	composer.ContentType, composer.DeleteSourceObjects = "application/octet-stream", sources.Delete
	made, err := composer.Run(ctx)
	if err == nil && made.CRC32C != object.CRC32C {
		err = errors.Join(errors.New("the result has the wrong CRC32C"), b.conditional(object.Name, Generation(made.Generation)).Delete(ctx))
	}
	return b.wrap("compose", object.Name, err)
}

// watchdog ends its context once a stream has stalled.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func watch(ctx context.Context) watchdog {
	ctx, cancel := context.WithCancelCause(ctx)
	return watchdog{ctx, cancel, time.AfterFunc(stallLimit, func() { cancel(errStalled) })}
}

func (w watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

func (w watchdog) explain(err error) error {
	if err != nil && errors.Is(context.Cause(w.ctx), errStalled) {
		return errStalled
	}
	return err
}

type watchedReader struct {
	watchdog
	content io.ReadCloser
}

func (r watchedReader) Read(into []byte) (int, error) {
	n, err := r.content.Read(into)
	r.timer.Reset(stallLimit)
	return n, r.explain(err)
}

func (r watchedReader) Close() error {
	defer r.stop()
	return r.content.Close()
}
