package storage

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/localcloud/rest"
)

type composeRequest struct {
	Destination   draft           `json:"destination"`
	Sources       []composeSource `json:"sourceObjects"`
	DeleteSources bool            `json:"deleteSourceObjects"`
}

type composeSource struct {
	Name          string      `json:"name"`
	Generation    json.Number `json:"generation"`
	Preconditions struct {
		IfGenerationMatch json.Number `json:"ifGenerationMatch"`
	} `json:"objectPreconditions"`
}

func (c composeSource) query() url.Values {
	query := url.Values{"generation": {c.Generation.String()}}
	if match := c.Preconditions.IfGenerationMatch; match != "" {
		query.Set("ifGenerationMatch", match.String())
	}
	return query
}

// compose moves no bytes, as Google's does not: the new object's content is links to that of its sources.
func (s *Service) compose(r *http.Request) (any, error) {
	var request composeRequest
	if err := rest.Decode(r, &request); err != nil {
		return nil, err
	}
	if n := len(request.Sources); n == 0 || n > store.MaxSources {
		return nil, rest.Invalid("The number of source components provided (%d) must be from 1 to %d.", n, store.MaxSources)
	}
	dir, err := os.MkdirTemp(s.incomingDir(), "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	s.mu.Lock()
	defer s.mu.Unlock()

	bucket, content := r.PathValue("bucket"), finished{path: dir, host: r.Host}
	sources := map[string]*Object{}
	var crc uint32
	for _, named := range request.Sources {
		source, err := s.find(bucket, named.Name, named.query())
		if err != nil {
			return nil, err
		}
		sum, decodeErr := base64.StdEncoding.DecodeString(source.CRC32C)
		if err := errors.Join(decodeErr, linkSegments(s.contentPath(source.Generation), dir, content.size)); err != nil {
			return nil, err
		}
		crc, sources[source.Name] = store.JoinCRC32C(crc, binary.BigEndian.Uint32(sum), source.Size), source
		content.size, content.components = content.size+source.Size, content.components+max(source.ComponentCount, 1)
	}
	content.crc = base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc))
	// gcloud sends the checksum of the first source, so Google cannot be holding the result to it.
	request.Destination.Name, request.Destination.CRC32C = r.PathValue("object"), ""
	object, err := s.install(bucket, request.Destination, content, r.URL.Query())
	if err != nil || !request.DeleteSources {
		return object, err
	}
	delete(sources, object.Name)
	for _, source := range sources {
		err = errors.Join(err, s.drop(source))
	}
	return object, err
}
