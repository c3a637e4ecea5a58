// Package storage is Cloud Storage's JSON API. Contents stream to files; all else is in a table.
package storage

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	api "google.golang.org/api/storage/v1"

	"mayfly.dev/mayfly/internal/localcloud/fault"
	"mayfly.dev/mayfly/internal/localcloud/rest"
	"mayfly.dev/mayfly/internal/localcloud/state"
)

// Publish sends a notification to a topic, given by its full name.
type Publish func(topic string, data []byte, attributes map[string]string) error

// Service is Cloud Storage.
type Service struct {
	// Project owns every bucket, but for those that are made in another's name.
	Project       string
	ProjectNumber uint64

	dir     string
	faults  *fault.Set
	publish Publish

	// mu makes checking a precondition and acting on it one step.
	mu             sync.Mutex
	buckets        state.Table[api.Bucket]
	notifications  state.Table[api.Notification]
	objects        state.Table[Object]
	lastGeneration int64
	writes         writeLimits
	uploads        map[string]*upload
}

// New keeps contents under dir. Uploads that an earlier process left unfinished are dropped.
func New(db *state.DB, dir string, faults *fault.Set, publish Publish) (*Service, error) {
	s := &Service{
		dir: dir, faults: faults, publish: publish, uploads: map[string]*upload{}, writes: writeLimits{},
		buckets:       state.NewTable[api.Bucket](db, "buckets"),
		notifications: state.NewTable[api.Notification](db, "notifications"),
		objects:       state.NewTable[Object](db, "objects"),
	}
	if err := os.RemoveAll(s.incomingDir()); err != nil {
		return nil, err
	}
	return s, os.MkdirAll(s.incomingDir(), 0o700)
}

func (s *Service) incomingDir() string { return filepath.Join(s.dir, "incoming") }

func (s *Service) contentPath(generation int64) string {
	return filepath.Join(s.dir, strconv.FormatInt(generation, 10))
}

// Register adds the service's routes.
func (s *Service) Register(mux *http.ServeMux) {
	const bucket = "/storage/v1/b/{bucket}"
	for pattern, handler := range map[string]rest.Handler{
		"POST /storage/v1/b":                             s.insertBucket,
		"GET /storage/v1/b":                              s.listBuckets,
		"GET " + bucket:                                  func(r *http.Request) (any, error) { return s.bucket(r.PathValue("bucket")) },
		"GET " + bucket + "/storageLayout":               s.storageLayout,
		"POST " + bucket + "/notificationConfigs":        s.insertNotification,
		"PATCH " + bucket:                                s.patchBucket,
		"DELETE " + bucket:                               s.deleteBucket,
		"GET " + bucket + "/anywhereCaches/":             func(*http.Request) (any, error) { return &api.AnywhereCaches{Kind: "storage#anywhereCaches"}, nil },
		"GET " + bucket + "/notificationConfigs":         s.listNotifications,
		"GET " + bucket + "/notificationConfigs/{id}":    func(r *http.Request) (any, error) { return s.notification(r) },
		"DELETE " + bucket + "/notificationConfigs/{id}": s.deleteNotification,
		"GET " + bucket + "/o":                           s.listObjects,
		"PATCH " + bucket + "/o/{object}":                s.patchObject,
		"DELETE " + bucket + "/o/{object}":               s.deleteObject,
		"POST " + bucket + "/o/{object}/compose":         s.compose,
	} {
		mux.Handle(pattern, handler)
	}
	mux.HandleFunc("GET "+bucket+"/o/{object}", s.getObject)
	mux.HandleFunc("GET /download"+bucket+"/o/{object}", s.getObject)
	for _, prefix := range []string{"/upload", "/resumable/upload"} {
		mux.HandleFunc("POST "+prefix+bucket+"/o", s.upload)
		mux.HandleFunc("PUT "+prefix+bucket+"/o", s.upload)
	}
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
