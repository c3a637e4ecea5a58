package storage

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/localcloud/rest"
)

// copyBuffer spares a system call for every 4 KiB, which is what a multipart reader asks for and yields.
const copyBuffer = 64 << 10

func (s *Service) upload(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	switch kind := query.Get("uploadType"); {
	case query.Has("upload_id"):
		s.continueUpload(w, r)
	case kind == "resumable":
		s.startUpload(w, r)
	case kind == "multipart":
		object, err := s.uploadMultipart(r)
		rest.Reply(w, object, err)
	case kind == "media" || kind == "":
		object, err := s.store(r, draft{ContentType: r.Header.Get("Content-Type")}, r.Body)
		rest.Reply(w, object, err)
	default:
		rest.WriteError(w, rest.Invalid("Invalid upload type '%s'.", kind))
	}
}

func (s *Service) store(r *http.Request, d draft, body io.Reader) (*Object, error) {
	content, err := s.newIncoming(r.Host)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewWriterSize(content, copyBuffer)
	_, err = io.Copy(buffered, body)
	if err = cmp.Or(err, buffered.Flush()); err != nil {
		content.discard()
		return nil, err
	}
	d.Name = cmp.Or(r.URL.Query().Get("name"), d.Name)
	return s.commit(r.PathValue("bucket"), d.withHashes(r), content, r.URL.Query())
}

// withHashes adds the checksums that a client may send in a header once it knows them.
func (d draft) withHashes(r *http.Request) draft {
	for hash := range strings.SplitSeq(strings.Join(r.Header.Values("X-Goog-Hash"), ","), ",") {
		switch kind, value, _ := strings.Cut(strings.TrimSpace(hash), "="); kind {
		case "crc32c":
			d.CRC32C = value
		case "md5":
			d.MD5 = value
		}
	}
	return d
}

func (s *Service) uploadMultipart(r *http.Request) (*Object, error) {
	// gcloud puts the boundary in single quotes, which MIME does not allow.
	_, params, err := mime.ParseMediaType(strings.ReplaceAll(r.Header.Get("Content-Type"), "'", `"`))
	if err != nil {
		return nil, rest.Invalid("Invalid Content-Type: %v", err)
	}
	parts := multipart.NewReader(bufio.NewReaderSize(r.Body, copyBuffer), params["boundary"])
	var d draft
	part, err := parts.NextPart()
	if err == nil {
		err = json.NewDecoder(part).Decode(&d)
	}
	if err == nil {
		part, err = parts.NextPart()
	}
	if err != nil {
		return nil, rest.Invalid("A multipart upload needs a JSON part and a media part: %v", err)
	}
	d.ContentType = cmp.Or(d.ContentType, part.Header.Get("Content-Type"))
	return s.store(r, d, part)
}

// Put writes a small object from inside the local cloud.
// As Google's clients do, it waits out the limit on writes to one name.
func (s *Service) Put(bucket, name string, data []byte) error {
	for {
		err := s.put(bucket, name, data)
		if refusal, ok := errors.AsType[*rest.Error](err); !ok || refusal.Code != http.StatusTooManyRequests {
			return err
		}
		time.Sleep(usualWriteGap)
	}
}

func (s *Service) put(bucket, name string, data []byte) error {
	content, err := s.newIncoming("127.0.0.1")
	if err != nil {
		return err
	}
	defer content.discard()
	if _, err = content.Write(data); err == nil {
		_, err = s.commit(bucket, draft{Name: name}, content, nil)
	}
	return err
}

// Get reads a small object from inside the local cloud.
func (s *Service) Get(bucket, name string) ([]byte, error) {
	_, content, err := s.open(bucket, name, nil)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}
