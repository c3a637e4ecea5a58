package agent

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"
)

const (
	redacted = "[secret]"
	// minSecretLine keeps the lone braces of a JSON key from being hidden all through the log.
	minSecretLine = 8
)

// redactor hides secrets in a stream, even one that is split between writes.
type redactor struct {
	out io.Writer
	// secrets are longest first, so that one which starts with another is hidden whole.
	secrets [][]byte
	held    []byte
	// clean is kept between writes only for its room.
	clean []byte
}

func newRedactor(out io.Writer, values map[string]string) *redactor {
	r := &redactor{out: out}
	for _, value := range values {
		// Trimmed, as secrets are often stored with a newline; and by line, as programs reformat them.
		if whole := strings.TrimSpace(value); whole != "" {
			r.secrets = append(r.secrets, []byte(whole))
		}
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= minSecretLine {
				r.secrets = append(r.secrets, []byte(line))
			}
		}
	}
	slices.SortFunc(r.secrets, func(a, b []byte) int { return cmp.Or(cmp.Compare(len(b), len(a)), bytes.Compare(a, b)) })
	r.secrets = slices.CompactFunc(r.secrets, bytes.Equal)
	return r
}

// Write holds back any end of the data that could be the start of a secret.
func (r *redactor) Write(p []byte) (int, error) {
	r.held = append(r.held, p...)
	return len(p), r.release(r.undecidedFrom())
}

// Flush writes what was held back.
func (r *redactor) Flush() error { return r.release(len(r.held)) }

// release writes the held bytes before limit, and any secret that starts there.
func (r *redactor) release(limit int) error {
	out := r.clean[:0]
	done := 0
	for done < limit {
		at, length := r.find(r.held[done:])
		if length == 0 || done+at >= limit {
			out, done = append(out, r.held[done:limit]...), limit
			break
		}
		out = append(append(out, r.held[done:done+at]...), redacted...)
		done += at + length
	}
	r.held, r.clean = append(r.held[:0], r.held[done:]...), out
	_, err := r.out.Write(out)
	return err
}

// find returns the first secret in data.
func (r *redactor) find(data []byte) (at, length int) {
	at = len(data)
	for _, secret := range r.secrets {
		if i := bytes.Index(data, secret); i >= 0 && i < at {
			at, length = i, len(secret)
		}
	}
	return at, length
}

func (r *redactor) undecidedFrom() int {
	from := len(r.held)
	for _, secret := range r.secrets {
		for i := max(len(r.held)-len(secret)+1, 0); i < from; i++ {
			if bytes.HasPrefix(secret, r.held[i:]) {
				from = i
			}
		}
	}
	return from
}
