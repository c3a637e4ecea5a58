package promise

import (
	"maps"
	"slices"
	"strings"
)

// Unheard notes a write whose caller had given up on it. It may have landed after all tidying.
func (a *Auditor) Unheard(name string) {
	if _, tracked := a.shelf.objects[name]; tracked {
		a.shelf.objects[name] = false
	}
	if _, tracked := a.transferred[name]; tracked {
		a.transferred[name] = false
	}
}

// checkLitter demands that no transfer has left anything behind, once every job is over.
func (a *Auditor) checkLitter() {
	for _, name := range slices.Sorted(maps.Keys(a.transferred)) {
		// checkpoints/ID/ATTEMPT/SEQUENCE/..., or parts/ID/ATTEMPT/PART
		words := strings.Split(name, "/")
		_, whole := a.transferred[strings.Join(words[:4], "/")+"/manifest.json"]
		if a.transferred[name] && (!whole || slices.Contains(words, "parts")) {
			a.breach(NoLeak, words[1], "%s is left, and belongs to no snapshot or artifact", name)
			return
		}
	}
}
