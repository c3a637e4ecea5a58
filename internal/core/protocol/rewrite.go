package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
)

// Rewrite encodes a changed document, given the bytes from which its old value was decoded.
func Rewrite[T any](stored []byte, old, changed T) ([]byte, error) {
	before, beforeErr := Encode(old)
	after, afterErr := Encode(changed)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}
	return KeepUnknown(stored, before, after)
}

// KeepUnknown returns a changed document with the fields that this release does not know put back.
// stored is the document as it was read, before is this release's encoding of what it understood of that,
// and after is its encoding of the change. An unknown field goes only when the object that holds it does.
func KeepUnknown(stored, before, after []byte) ([]byte, error) {
	if len(stored) == 0 || bytes.Equal(stored, before) {
		return after, nil
	}
	return Encode(merge(stored, before, after))
}

type (
	jsonObject = map[string]json.RawMessage
	jsonArray  = []json.RawMessage
)

// as decodes one level of a value, and returns nil if it is absent or of another kind.
func as[T jsonObject | jsonArray](value json.RawMessage) T {
	var decoded T
	if json.Unmarshal(value, &decoded) != nil {
		return nil
	}
	return decoded
}

func merge(stored, before, after json.RawMessage) any {
	if s, a := as[jsonObject](stored), as[jsonObject](after); s != nil && a != nil {
		return mergeObject(s, as[jsonObject](before), a)
	}
	if s, b, a := as[jsonArray](stored), as[jsonArray](before), as[jsonArray](after); a != nil && len(s) == len(b) {
		return mergeArray(s, b, a)
	}
	return after
}

func mergeObject(stored, before, after jsonObject) map[string]any {
	merged := map[string]any{}
	for key, value := range stored {
		if _, known := before[key]; !known {
			merged[key] = value
		}
	}
	for key, value := range after {
		merged[key] = merge(stored[key], before[key], value)
	}
	return merged
}

// mergeArray follows an element by its "number" or, if it has none, for as long as it is unchanged.
func mergeArray(stored, before, after jsonArray) []any {
	identity := func(element json.RawMessage) string {
		if number, ok := as[jsonObject](element)["number"]; ok {
			return string(number)
		}
		return string(element)
	}
	identities := make([]string, len(before))
	for i, element := range before {
		identities[i] = identity(element)
	}
	merged := make([]any, len(after))
	for i, element := range after {
		merged[i] = element
		if was := slices.Index(identities, identity(element)); was >= 0 {
			merged[i] = merge(stored[was], before[was], element)
		}
	}
	return merged
}
