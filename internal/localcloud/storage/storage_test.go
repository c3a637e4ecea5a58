package storage_test

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"

	gcs "cloud.google.com/go/storage"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	api "google.golang.org/api/storage/v1"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/localcloud/fault"
	"mayfly.dev/mayfly/test/fixture"
	"mayfly.dev/mayfly/test/sample"
)

// raw is Google's client without retries.
func raw(t *testing.T, s fixture.Store) *gcs.BucketHandle {
	client, err := gcs.NewClient(t.Context(), append(s.Access.Options("/storage/v1/"), gcs.WithJSONReads())...)
	require.NoError(t, err)
	return client.Bucket(fixture.BucketName).Retryer(gcs.WithPolicy(gcs.RetryNever))
}

func put(t *testing.T, s fixture.Store, name, content string) store.Generation {
	generation, err := s.Write(t.Context(), name, []byte(content), store.Always)
	require.NoError(t, err)
	return generation
}

func requireStatus(t *testing.T, status int, err error) {
	t.Helper()
	var reply *googleapi.Error
	require.ErrorAs(t, err, &reply)
	require.Equal(t, status, reply.Code, reply.Message)
}

func TestNoUpdateIsLost(t *testing.T) {
	s := fixture.NewStore(t, nil)
	const writers = 12
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for err := store.ErrConflict; err != nil && assert.ErrorIs(t, err, store.ErrConflict); {
				data, generation, _ := s.Read(t.Context(), "counter")
				count, _ := strconv.Atoi(string(data))
				_, err = s.Write(t.Context(), "counter", []byte(strconv.Itoa(count+1)), generation)
			}
		})
	}
	group.Wait()
	data, _, err := s.Read(t.Context(), "counter")
	require.NoError(t, err)
	assert.Equal(t, strconv.Itoa(writers), string(data))
}

func TestEveryCallHonoursPreconditions(t *testing.T) {
	s, ctx := fixture.NewStore(t, nil), t.Context()
	stale := gcs.Conditions{GenerationMatch: int64(put(t, s, "a", "old"))}
	put(t, s, "a", "new")
	put(t, s, "a/b", "a name can be a prefix too")
	object := raw(t, s).Object("a")

	_, err := object.If(stale).Attrs(ctx)
	requireStatus(t, http.StatusPreconditionFailed, err)
	requireStatus(t, http.StatusPreconditionFailed, object.If(stale).Delete(ctx))
	_, err = object.If(gcs.Conditions{MetagenerationMatch: 2}).Update(ctx, gcs.ObjectAttrsToUpdate{ContentType: "x/y"})
	requireStatus(t, http.StatusPreconditionFailed, err)
	_, err = object.If(gcs.Conditions{DoesNotExist: true}).ComposerFrom(raw(t, s).Object("a/b")).Run(ctx)
	requireStatus(t, http.StatusPreconditionFailed, err)
	_, err = s.Open(ctx, "a", store.Generation(stale.GenerationMatch), 0, store.ToEnd)
	require.ErrorIs(t, err, store.ErrNotFound)

	composed, err := raw(t, s).Object("c").ComposerFrom(object, object).Run(ctx)
	require.NoError(t, err)
	assert.Empty(t, composed.MD5)
	reader, err := raw(t, s).Object("c").NewRangeReader(ctx, 2, 3)
	require.NoError(t, err)
	part, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.Equal(t, "wne", string(part))
}

func TestAResumableUploadIsJudgedAtItsEnd(t *testing.T) {
	s := fixture.NewStore(t, nil)
	writer := raw(t, s).Object("large").If(gcs.Conditions{DoesNotExist: true}).NewWriter(t.Context())
	writer.ChunkSize = 256 << 10
	_, err := writer.Write(make([]byte, 1<<20))
	require.NoError(t, err)
	put(t, s, "large", "a rival, while the upload is under way")
	requireStatus(t, http.StatusPreconditionFailed, writer.Close())

	writer = raw(t, s).Object("corrupt").NewWriter(t.Context())
	writer.ChunkSize, writer.CRC32C, writer.SendCRC32C = 256<<10, 1, true
	_, err = writer.Write(make([]byte, 1<<20))
	require.NoError(t, err)
	requireStatus(t, http.StatusBadRequest, writer.Close())
	_, err = s.Stat(t.Context(), "corrupt")
	require.ErrorIs(t, err, store.ErrNotFound)
}

func TestListingPagesThroughObjectsAndFolders(t *testing.T) {
	s := fixture.NewStore(t, nil)
	for _, name := range []string{"a", "d/1", "d/2/x", "d/2/y", "d/3", "d/4/x", "d/5", "d/6", "e"} {
		put(t, s, name, "")
	}
	objects := raw(t, s).Objects(t.Context(), &gcs.Query{Prefix: "d/", Delimiter: "/", StartOffset: "d/2", EndOffset: "d/6"})
	objects.PageInfo().MaxSize = 1
	var names []string
	for object, err := objects.Next(); !errors.Is(err, iterator.Done); object, err = objects.Next() {
		require.NoError(t, err)
		names = append(names, object.Name+object.Prefix)
	}
	assert.Equal(t, []string{"d/2/", "d/3", "d/4/", "d/5"}, names)
}

func TestOneWriteASecondForAName(t *testing.T) {
	s := fixture.NewStore(t, nil)
	s.Faults.Add(fault.Fault{Kind: fault.StrictWrites})
	put(t, s, "hot", "")
	var err error
	for err == nil {
		_, err = raw(t, s).Object("hot").Update(t.Context(), gcs.ObjectAttrsToUpdate{ContentType: "x/y"})
	}
	requireStatus(t, http.StatusTooManyRequests, err)
	put(t, s, "hot", "our own client waits it out")
}

func TestNotifications(t *testing.T) {
	var mu sync.Mutex
	var seen []string
	s := fixture.NewStore(t, func(topic string, data []byte, attributes map[string]string) error {
		mu.Lock()
		defer mu.Unlock()
		if len(seen) == 0 {
			sample.AssertShape(t, "gcs-finalize.data", data, ".metadata")
			var push struct {
				Message struct{ Attributes map[string]string }
			}
			require.NoError(t, json.Unmarshal(sample.Google(t, "push-gcs-finalize"), &push))
			assert.Equal(t, slices.Sorted(maps.Keys(push.Message.Attributes)), slices.Sorted(maps.Keys(attributes)))
		}
		seen = append(seen, fmt.Sprint(topic, " ", attributes["eventType"], " ", attributes["overwrittenByGeneration"] != ""))
		return nil
	})
	require.NoError(t, s.Service.CreateNotification(fixture.BucketName,
		&api.Notification{Topic: "//pubsub.googleapis.com/t", ObjectNamePrefix: "signals/", PayloadFormat: "JSON_API_V1"}))
	for _, name := range []string{"logs/a", "signals/a", "signals/a"} {
		put(t, s, name, "{}")
	}
	assert.Equal(t, []string{"t OBJECT_FINALIZE false", "t OBJECT_FINALIZE false", "t OBJECT_DELETE true"}, seen)
}

func TestAGzippedObjectArrivesUnpacked(t *testing.T) {
	s := fixture.NewStore(t, nil)
	object := raw(t, s).Object("rows.csv")
	writer := object.NewWriter(t.Context())
	writer.ContentEncoding = "gzip"
	zipped := gzip.NewWriter(writer)
	_, err := io.WriteString(zipped, "a,b\n")
	require.NoError(t, errors.Join(err, zipped.Close(), writer.Close()))
	read := func(content io.ReadCloser, err error) string {
		require.NoError(t, err)
		defer content.Close()
		data, err := io.ReadAll(content)
		require.NoError(t, err)
		return string(data)
	}

	listed, err := store.Collect(s.List(t.Context(), "rows", ""))
	require.NoError(t, err)
	assert.True(t, listed[0].Gzipped)
	assert.Equal(t, "a,b\n", read(s.Open(t.Context(), "rows.csv", store.Always, 0, store.ToEnd)))
	assert.Equal(t, "a,b\n", read(object.NewRangeReader(t.Context(), 0, 2)), "a range is passed over")
}
