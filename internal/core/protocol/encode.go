package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// ErrTooNew is a document with a higher Version than this release's.
var ErrTooNew = errors.New("a newer release wrote it")

// header starts what Mayfly writes. It spares parsing such a document twice.
var header = []byte(`{"version":`)

// OwnVersion is a kind of document whose version has risen above Version.
type OwnVersion interface{ LatestVersion() int }

// Migrator is a kind of document that earlier releases wrote in another form.
type Migrator interface {
	// Migrate brings a document that has just been decoded into today's form.
	Migrate()
}

// Decode reads a versioned document. It passes over fields that it does not know.
func Decode[T any](data []byte) (T, error) {
	var document T
	latest := Version
	if own, ok := any(&document).(OwnVersion); ok {
		latest = own.LatestVersion()
	}
	err := checkVersion(data, latest)
	if err == nil {
		err = json.Unmarshal(data, &document)
	}
	if err != nil {
		return *new(T), err
	}
	if old, ok := any(&document).(Migrator); ok {
		old.Migrate()
	}
	return document, nil
}

func checkVersion(data []byte, latest int) error {
	if rest, ok := bytes.CutPrefix(data, header); ok && len(rest) > 1 && rest[1] == ',' && rest[0] >= '1' && int(rest[0]-'0') <= latest {
		return nil
	}
	var first struct {
		Version int `json:"version"`
	}
	switch err := json.Unmarshal(data, &first); {
	case err != nil:
		return err
	case first.Version > latest:
		return fmt.Errorf("%w: it has version %d and this one reads up to %d", ErrTooNew, first.Version, latest)
	case first.Version < 1:
		// Or {} would pass for a record that owns no VM.
		return errors.New("it has no version")
	}
	return nil
}

// Encode writes a document as one line of JSON. It leaves <, > and & alone: escaped, a shell script
// could grow sixfold and outgrow instance metadata.
func Encode[T any](document T) ([]byte, error) {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	err := enc.Encode(document)
	return out.Bytes(), err
}
