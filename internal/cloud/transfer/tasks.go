package transfer

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// TaskArtifacts lists those of the tasks that succeeded in an array, or in one that it repeats. Each task has a folder.
func (m Mover) TaskArtifacts(ctx context.Context, arrays []string) (placed []Placed, err error) {
	placedTasks := map[int]bool{}
	for _, array := range arrays {
		tallies, err := m.Files(ctx, protocol.TallyPrefix(array))
		if err != nil {
			return nil, err
		}
		folders := map[string]string{}
		for _, object := range tallies {
			if t, ok := protocol.ParseTally(array, object.Name); ok && t.Succeeded() && !placedTasks[t.Task] {
				placedTasks[t.Task] = true
				folders[protocol.ArtifactPrefix(spec.TaskID{Array: array, Index: t.Task}.String(), t.Attempts)] = fmt.Sprint(t.Task)
			}
		}
		objects, err := m.Objects(ctx, protocol.TaskArtifactPrefix(array))
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			// artifacts/ID/ATTEMPT/PATH
			words := strings.SplitAfterN(object.Name, "/", 4)
			if len(words) < 4 {
				continue
			}
			folder, succeeded := folders[strings.Join(words[:3], "")]
			if !succeeded {
				continue
			}
			if !filepath.IsLocal("./" + words[3]) {
				return nil, fmt.Errorf("the object %q %w", object.Name, ErrUnsafePath)
			}
			placed = append(placed, Placed{object, folder + "/" + words[3]})
		}
	}
	return placed, nil
}
