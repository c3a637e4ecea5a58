package snapshot

import (
	"path"

	"github.com/cespare/xxhash/v2"
)

// A request takes as long as some megabytes do, so many small files travel together. A pack is their bytes, end to end.
const (
	smallFile = 256 << 10
	usualPack = 1 << 20
	// maxPack bounds what a stream holds in memory. A manifest with a larger one is damaged.
	maxPack = 2 << 20
)

// assignPacks gives each small file its pack, if there are many, and returns the number of packs.
// Where a pack ends depends on its last file alone, so a file that comes or goes leaves the other packs as they were.
func assignPacks(entries []Entry, many int) (packs int) {
	var small []*Entry
	for i, entry := range entries {
		if entry.Size > 0 && entry.Size <= smallFile {
			small = append(small, &entries[i])
		}
	}
	if len(small) < many {
		return 0
	}
	room := int64(-1)
	for _, entry := range small {
		if entry.Size > room {
			packs, room = packs+1, maxPack
		}
		entry.Pack, room = packs, room-entry.Size
		if xxhash.Sum64String(path.Base(entry.Path))%usualPack < uint64(entry.Size) {
			room = -1
		}
	}
	return packs
}

// content is one of a snapshot's objects.
type content struct {
	name string
	// pack counts from 1. It is 0 for a single file.
	pack int
	// entries holds the indexes of its files, in order.
	entries []int
}

// contents lists the objects of a manifest that is valid.
func (m Manifest) contents(prefix string) []content {
	all := make([]content, len(m.Packs))
	for i := range all {
		all[i] = content{name: packName(prefix, i+1), pack: i + 1}
	}
	for i, entry := range m.Entries {
		if entry.Pack > 0 {
			all[entry.Pack-1].entries = append(all[entry.Pack-1].entries, i)
		} else if entry.Mode.IsRegular() && (entry.Size > 0 || m.Version < stateVersion) {
			all = append(all, content{name: fileName(prefix, i), entries: []int{i}})
		}
	}
	return all
}
