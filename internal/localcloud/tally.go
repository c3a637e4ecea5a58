package localcloud

import (
	"net/http"
	"sync"

	"mayfly.dev/mayfly/internal/localcloud/rest"
)

// Tally is how often one kind of call has been answered in one way.
type Tally struct {
	// Caller is the account's role.
	Caller string `json:"caller"`
	// Kind is the first permission that the call needs, or empty for a call that Mayfly never makes.
	Kind   string `json:"kind"`
	Status int    `json:"status"`
	Count  int    `json:"count"`
}

// tallies counts every call since the cloud started, where the call log keeps only the latest.
type tallies struct {
	mu     sync.Mutex
	counts map[Tally]int
}

func (t *tallies) count(next http.Handler) http.Handler {
	t.counts = map[Tally]int{}
	routes := http.NewServeMux()
	for pattern := range permissions {
		routes.Handle(pattern, next)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, caller := roleOf(rest.Caller(r))
		call := Tally{Caller: string(caller)}
		if _, pattern := routes.Handler(r); len(permissions[pattern]) > 0 {
			call.Kind = permissions[pattern][0]
		}
		next.ServeHTTP(&watchedWriter{w, func(status int) {
			call.Status = status
			t.mu.Lock()
			defer t.mu.Unlock()
			t.counts[call]++
		}}, r)
	})
}

func (t *tallies) list() []Tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := []Tally{}
	for call, count := range t.counts {
		call.Count = count
		all = append(all, call)
	}
	return all
}

// watchedWriter tells the status before the client has it, so that a call which has returned is counted.
type watchedWriter struct {
	http.ResponseWriter
	answered func(status int)
}

func (w *watchedWriter) WriteHeader(status int) {
	if w.answered != nil {
		w.answered(status)
		w.answered = nil
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	if w.answered != nil {
		w.WriteHeader(http.StatusOK)
	}
	return w.ResponseWriter.Write(p)
}

func (w *watchedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
