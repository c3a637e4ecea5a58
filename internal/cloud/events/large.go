package events

import (
	"bytes"
	"encoding/json"
	"io"
	"sync"
)

// usualPushBytes is several times the push of the largest job.
const usualPushBytes = 1 << 20

// largePush lets one large push be decoded at a time. The largest takes over 40 MB to decode, so an instance
// full of them would run out of memory, and be sent them again.
var largePush sync.Mutex

func decodeInTurn(body io.Reader, into any) error {
	start, err := io.ReadAll(io.LimitReader(body, usualPushBytes))
	if err != nil {
		return err
	}
	if len(start) == usualPushBytes {
		largePush.Lock()
		defer largePush.Unlock()
	}
	return json.NewDecoder(io.LimitReader(io.MultiReader(bytes.NewReader(start), body), maxPushBytes)).Decode(into)
}
