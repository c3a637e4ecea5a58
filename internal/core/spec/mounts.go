package spec

import (
	"maps"
	"path"
	"slices"
	"strings"
)

func (d *decoder) mounts(n *node) {
	pairs := d.pairs(n)
	if len(pairs) > maxMounts {
		d.fail(n, "there are %d entries and the limit is %d; mount a prefix that holds several", len(pairs), maxMounts)
		return
	}
	d.job.Mounts = d.mapping(pairs, func(p pair) {
		d.inside(p.key, "data")
		if _, err := ParseObjectURL(p.value.text); err != nil {
			d.fail(p.value, "%v", err)
		}
	})
}

// checkMounts keeps everything else clear of a mount: it is read-only, and must not be saved or published.
func (d *decoder) checkMounts() {
	others := append(slices.Sorted(maps.Keys(d.job.Inputs)), d.job.Checkpoint, d.job.Output)
	for _, mount := range slices.Sorted(maps.Keys(d.job.Mounts)) {
		folder := path.Clean(mount) + "/"
		for _, other := range others {
			if taken := path.Clean(other) + "/"; strings.HasPrefix(folder, taken) || strings.HasPrefix(taken, folder) {
				d.fail(d.at["mounts"], "mounts: %q overlaps %q; give each mount its own path", mount, other)
			}
		}
		others = append(others, mount)
	}
}
