package snapshot

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"mayfly.dev/mayfly/internal/cloud/transfer"
)

// stored remembers what Storage has of a job's files, so that no version of one is sent twice. Storage copies
// such an object into the next snapshot, and so no snapshot depends on another.
type stored struct {
	mu sync.Mutex
	// byVersions finds an object without reading anything, by the versions of the files in it.
	byVersions map[uint64]object
	// byPath holds the last object of each file that is not packed, which may be how its next version begins.
	byPath map[string]object
}

// object is a file or a pack in Storage.
type object struct {
	name string
	sum  transfer.Sum
	// files holds the sum of each file in it.
	files []transfer.Sum
}

func (s *stored) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byVersions, s.byPath = nil, nil
}

func versionsIn(m Manifest, c content) uint64 {
	digest := xxhash.New()
	fmt.Fprintln(digest, c.pack > 0)
	for _, i := range c.entries {
		fmt.Fprintln(digest, m.Entries[i].Path, m.Entries[i].Size, m.Entries[i].Version)
	}
	return digest.Sum64()
}

// add notes an object of a manifest, whose sums are filled in.
func (s *stored) add(m Manifest, c content) {
	o := object{name: c.name, sum: m.sum(c)}
	for _, i := range c.entries {
		o.files = append(o.files, m.Entries[i].sum())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byVersions == nil {
		s.byVersions, s.byPath = map[uint64]object{}, map[string]object{}
	}
	s.byVersions[versionsIn(m, c)] = o
	if c.pack == 0 {
		s.byPath[m.Entries[c.entries[0]].Path] = o
	}
}

func (s *stored) addAll(m Manifest, prefix string) {
	for _, c := range m.contents(prefix) {
		s.add(m, c)
	}
}

func (s *stored) find(m Manifest, c content) (object, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o, found := s.byVersions[versionsIn(m, c)]
	return o, found
}

func (s *stored) lastOf(path string) (object, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o, found := s.byPath[path]
	return o, found
}

// catalog finds the objects by their content, for a file that has been renamed, copied or written again.
func (s *stored) catalog() transfer.Catalog {
	s.mu.Lock()
	defer s.mu.Unlock()
	catalog := transfer.Catalog{}
	// In order, so that a simulation repeats itself.
	for _, key := range slices.Sorted(maps.Keys(s.byVersions)) {
		o := s.byVersions[key]
		catalog.Add(o.name, o.sum)
	}
	return catalog
}
