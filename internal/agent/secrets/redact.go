package secrets

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

const redacted = "[secret]"

// Redactor hides secrets in a stream, even one that is split between writes.
type Redactor struct {
	out     io.Writer
	secrets Forms
	held    []byte
	// clean is kept between writes only for its room.
	clean []byte
}

// NewRedactor writes to out, with the values hidden.
func NewRedactor(out io.Writer, values map[string]string) *Redactor {
	return &Redactor{out: out, secrets: FormsOf(values)}
}

// Redact hides the secrets in a whole text.
func (forms Forms) Redact(text string) string {
	var out strings.Builder
	r := Redactor{out: &out, secrets: forms, held: []byte(text)}
	_ = r.Flush() // A Builder does not fail.
	return out.String()
}

// Write holds back any end of the data that could be the start of a secret.
func (r *Redactor) Write(p []byte) (int, error) {
	r.held = append(r.held, p...)
	return len(p), r.release(r.undecidedFrom())
}

// Flush writes what was held back.
func (r *Redactor) Flush() error { return r.release(len(r.held)) }

// release writes the held bytes before limit, and any secret that starts there.
func (r *Redactor) release(limit int) error {
	out := r.clean[:0]
	done := 0
	next := slices.Repeat([]int{-1}, len(r.secrets))
	for done < limit {
		at, length := r.find(done, next)
		if length == 0 || at >= limit {
			out, done = append(out, r.held[done:limit]...), limit
			break
		}
		out = append(append(out, r.held[done:at]...), redacted...)
		done = at + length
	}
	r.held, r.clean = append(r.held[:0], r.held[done:]...), out
	_, err := r.out.Write(out)
	return err
}

// find returns the first secret that is held at or after from.
// next remembers where each is, so that no byte is searched twice.
func (r *Redactor) find(from int, next []int) (at, length int) {
	at = len(r.held)
	for i, secret := range r.secrets {
		if next[i] < from {
			next[i] = len(r.held)
			if found := bytes.Index(r.held[from:], secret); found >= 0 {
				next[i] = from + found
			}
		}
		if next[i] < at {
			at, length = next[i], len(secret)
		}
	}
	return at, length
}

func (r *Redactor) undecidedFrom() int {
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
