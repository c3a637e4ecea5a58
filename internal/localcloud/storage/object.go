package storage

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"mayfly.dev/mayfly/internal/localcloud/rest"
)

// Object is an object's resource. As in Google's, its 64-bit numbers travel as strings.
type Object struct {
	Kind                    string            `json:"kind"`
	ID                      string            `json:"id"`
	SelfLink                string            `json:"selfLink"`
	MediaLink               string            `json:"mediaLink"`
	Name                    string            `json:"name"`
	Bucket                  string            `json:"bucket"`
	Generation              int64             `json:"generation,string"`
	Metageneration          int64             `json:"metageneration,string"`
	ContentType             string            `json:"contentType"`
	ContentEncoding         string            `json:"contentEncoding,omitzero"`
	CacheControl            string            `json:"cacheControl,omitzero"`
	StorageClass            string            `json:"storageClass"`
	Size                    int64             `json:"size,string"`
	MD5                     string            `json:"md5Hash,omitzero"`
	CRC32C                  string            `json:"crc32c"`
	ComponentCount          int               `json:"componentCount,omitzero"`
	Etag                    string            `json:"etag"`
	TimeCreated             string            `json:"timeCreated"`
	Updated                 string            `json:"updated"`
	TimeStorageClassUpdated string            `json:"timeStorageClassUpdated"`
	Metadata                map[string]string `json:"metadata,omitempty"`
}

// draft is what a client says of an object that it is about to write.
type draft struct {
	Name            string            `json:"name"`
	ContentType     string            `json:"contentType"`
	ContentEncoding string            `json:"contentEncoding"`
	CacheControl    string            `json:"cacheControl"`
	MD5             string            `json:"md5Hash"`
	CRC32C          string            `json:"crc32c"`
	Metadata        map[string]string `json:"metadata"`
}

func (o *Object) key() string { return o.Bucket + "/" + o.Name }

func (o *Object) touch() {
	o.Metageneration++
	o.Updated = timestamp(time.Now())
	o.Etag = base64.StdEncoding.EncodeToString(binary.AppendVarint(binary.AppendVarint(nil, o.Generation), o.Metageneration))
}

func checkName(name string) error {
	if name == "" || name == "." || name == ".." || len(name) > 1024 || !utf8.ValidString(name) || strings.ContainsAny(name, "\r\n") {
		return rest.Invalid("The specified object name is not valid.")
	}
	return nil
}

// checkConditions applies a request's preconditions to the live object, which is nil if there is none.
func checkConditions(query url.Values, live *Object) error {
	var generation, metageneration int64
	if live != nil {
		generation, metageneration = live.Generation, live.Metageneration
	}
	for _, c := range []struct {
		parameter string
		actual    int64
		match     bool
	}{
		{"ifGenerationMatch", generation, true}, {"ifGenerationNotMatch", generation, false},
		{"ifMetagenerationMatch", metageneration, true}, {"ifMetagenerationNotMatch", metageneration, false},
	} {
		if !query.Has(c.parameter) {
			continue
		}
		wanted, err := strconv.ParseInt(query.Get(c.parameter), 10, 64)
		if err != nil {
			return rest.Invalid("Invalid long value: '%s'.", query.Get(c.parameter))
		}
		if (wanted == c.actual) != c.match {
			return rest.Reasoned(http.StatusPreconditionFailed, "conditionNotMet", "At least one of the pre-conditions you specified did not hold.")
		}
	}
	return nil
}

// find returns the live object if it is the generation asked for and meets the preconditions.
func (s *Service) find(bucket, name string, query url.Values) (*Object, error) {
	object, err := s.objects.Get(bucket + "/" + name)
	if err != nil {
		return nil, err
	}
	if generation := query.Get("generation"); object == nil || (generation != "" && generation != strconv.FormatInt(object.Generation, 10)) {
		if _, err := s.bucket(bucket); err != nil {
			return nil, err
		}
		return nil, rest.Reasoned(http.StatusNotFound, "notFound", "No such object: %s/%s", bucket, name)
	}
	return object, checkConditions(query, object)
}

// open finds an object and opens its content, which then survives an overwrite unless it is composite.
func (s *Service) open(bucket, name string, query url.Values) (*Object, io.ReadSeekCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	object, err := s.find(bucket, name, query)
	if err != nil {
		return nil, nil, err
	}
	content, err := openContent(s.contentPath(object.Generation), object.Size)
	return object, content, err
}

func (s *Service) getObject(w http.ResponseWriter, r *http.Request) {
	s.serveObject(w, r, r.PathValue("bucket"), r.PathValue("object"), r.URL.Query().Get("alt") == "media")
}

// ServeDownload answers GET /BUCKET/OBJECT, the XML API's download, which Terraform's backend uses.
// It reports false for any other request.
func (s *Service) ServeDownload(w http.ResponseWriter, r *http.Request) bool {
	bucket, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if _, err := s.bucket(bucket); err != nil || r.Method != http.MethodGet {
		return false
	}
	s.serveObject(w, r, bucket, name, true)
	return true
}

func (s *Service) serveObject(w http.ResponseWriter, r *http.Request, bucket, name string, media bool) {
	object, content, err := s.open(bucket, name, r.URL.Query())
	if err != nil {
		rest.WriteError(w, err)
		return
	}
	defer content.Close()
	if !media {
		rest.Reply(w, object, nil)
		return
	}
	hashes := "crc32c=" + object.CRC32C
	if object.MD5 != "" {
		hashes += ",md5=" + object.MD5
	}
	header := w.Header()
	header.Set("Content-Type", object.ContentType)
	header.Set("X-Goog-Generation", strconv.FormatInt(object.Generation, 10))
	header.Set("X-Goog-Metageneration", strconv.FormatInt(object.Metageneration, 10))
	header.Set("X-Goog-Stored-Content-Length", strconv.FormatInt(object.Size, 10))
	header.Set("X-Goog-Stored-Content-Encoding", cmp.Or(object.ContentEncoding, "identity"))
	header.Set("X-Goog-Hash", hashes)
	if isUnpackedFor(r, object) {
		serveUnpacked(w, content)
		return
	}
	if object.ContentEncoding != "" {
		header.Set("Content-Encoding", object.ContentEncoding)
	}
	// No Last-Modified: Google's own tests note that JSON downloads lack it.
	http.ServeContent(w, r, "", time.Time{}, content)
}

// commit makes finished content the live object, if the preconditions hold now.
func (s *Service) commit(bucket string, d draft, content *incoming, query url.Values) (*Object, error) {
	defer content.discard()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.install(bucket, d, content.finish(), query)
}

// install needs mu held.
func (s *Service) install(bucket string, d draft, content finished, query url.Values) (*Object, error) {
	crc, md5 := content.crc, content.md5
	if d.CRC32C != "" && d.CRC32C != crc {
		return nil, rest.Invalid("Provided CRC32C %q doesn't match calculated CRC32C %q.", d.CRC32C, crc)
	}
	if d.MD5 != "" && md5 != "" && d.MD5 != md5 {
		return nil, rest.Invalid("Provided MD5 hash %q doesn't match calculated MD5 hash %q.", d.MD5, md5)
	}
	old, err := s.admit(bucket, d.Name, query)
	if err == nil {
		err = s.limitWrites(bucket, d.Name)
	}
	if err != nil {
		return nil, err
	}

	s.lastGeneration = max(s.lastGeneration+1, time.Now().UnixMicro())
	path := fmt.Sprintf("storage/v1/b/%s/o/%s", bucket, url.PathEscape(d.Name))
	object := &Object{
		Kind: "storage#object", ID: fmt.Sprintf("%s/%s/%d", bucket, d.Name, s.lastGeneration),
		SelfLink:  "https://www.googleapis.com/" + path,
		MediaLink: fmt.Sprintf("http://%s/download/%s?generation=%d&alt=media", content.host, path, s.lastGeneration),
		Name:      d.Name, Bucket: bucket, Generation: s.lastGeneration, Size: content.size, MD5: md5, CRC32C: crc, ComponentCount: content.components,
		ContentType: cmp.Or(d.ContentType, "application/octet-stream"), StorageClass: "STANDARD", Metadata: d.Metadata, CacheControl: d.CacheControl,
		ContentEncoding: cmp.Or(query.Get("contentEncoding"), d.ContentEncoding),
	}
	object.touch()
	object.TimeCreated, object.TimeStorageClassUpdated = object.Updated, object.Updated
	if err := os.Rename(content.path, s.contentPath(object.Generation)); err != nil {
		return nil, err
	}
	if err := s.objects.Put(object.key(), object); err != nil {
		return nil, err
	}
	if old == nil {
		return object, s.notify("OBJECT_FINALIZE", object, nil)
	}
	return object, errors.Join(
		s.notify("OBJECT_FINALIZE", object, map[string]string{"overwroteGeneration": strconv.FormatInt(old.Generation, 10)}),
		s.notify("OBJECT_DELETE", old, map[string]string{"overwrittenByGeneration": strconv.FormatInt(object.Generation, 10)}),
		os.RemoveAll(s.contentPath(old.Generation)))
}

// admit checks that a name may be written, and returns the object that would be replaced.
func (s *Service) admit(bucket, name string, query url.Values) (*Object, error) {
	if _, err := s.bucket(bucket); err != nil {
		return nil, err
	}
	if err := checkName(name); err != nil {
		return nil, err
	}
	old, err := s.objects.Get(bucket + "/" + name)
	if err != nil {
		return nil, err
	}
	return old, checkConditions(query, old)
}

// change runs a mutation of an existing object.
func (s *Service) change(r *http.Request, mutate func(*Object) (any, error)) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	object, err := s.find(r.PathValue("bucket"), r.PathValue("object"), r.URL.Query())
	if err == nil {
		err = s.limitWrites(object.Bucket, object.Name)
	}
	if err != nil {
		return nil, err
	}
	return mutate(object)
}

func (s *Service) patchObject(r *http.Request) (any, error) {
	var patch struct {
		ContentType     string             `json:"contentType"`
		ContentEncoding *string            `json:"contentEncoding"`
		Metadata        map[string]*string `json:"metadata"`
	}
	if err := rest.Decode(r, &patch); err != nil {
		return nil, err
	}
	return s.change(r, func(object *Object) (any, error) {
		if object.Metadata == nil {
			object.Metadata = map[string]string{}
		}
		for key, value := range patch.Metadata {
			if delete(object.Metadata, key); value != nil {
				object.Metadata[key] = *value
			}
		}
		object.ContentType = cmp.Or(patch.ContentType, object.ContentType)
		if patch.ContentEncoding != nil {
			object.ContentEncoding = *patch.ContentEncoding
		}
		object.touch()
		return object, errors.Join(s.objects.Put(object.key(), object), s.notify("OBJECT_METADATA_UPDATE", object, nil))
	})
}

func (s *Service) deleteObject(r *http.Request) (any, error) {
	return s.change(r, func(object *Object) (any, error) { return nil, s.drop(object) })
}

// drop needs mu held.
func (s *Service) drop(object *Object) error {
	if err := s.objects.Delete(object.key()); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(s.contentPath(object.Generation)), s.notify("OBJECT_DELETE", object, nil))
}
