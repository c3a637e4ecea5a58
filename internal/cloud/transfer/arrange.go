package transfer

import (
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/text/unicode/norm"

	"mayfly.dev/mayfly/internal/cloud/store"
)

// Placed is an object, and its path in a download.
type Placed struct {
	store.Object
	Path string
}

// Place gives objects from under a prefix the paths that they have there.
func Place(objects []store.Object, prefix string) (placed []Placed) {
	for _, object := range objects {
		placed = append(placed, Placed{object, strings.TrimPrefix(object.Name, prefix)})
	}
	return placed
}

// arrangement is a set of objects as a disk can hold it.
type arrangement struct {
	files []Placed
	// folders are those that an object stands for. They may be empty.
	folders []string
	// warnings name the files that did not get their own path.
	warnings []string
}

// hadoopMarker ends the name of the object with which Hadoop marks a folder.
const hadoopMarker = "_$folder$"

// arrange tells folders from files, and gives each file a path of its own. Storage has no folders, so
// it can hold a/b, a//b and a/b/c at once. spell gives one result for paths that are one to the disk.
func arrange(objects []Placed, spell func(string) string) (arrangement, error) {
	var plan arrangement
	var candidates []Placed
	// parents holds every folder as it is written, and taken every path as the disk sees it.
	parents, taken := map[string]bool{}, map[string]bool{}
	for _, object := range objects {
		name, isFolder := object.Path, strings.HasSuffix(object.Name, "/") || object.TypedAsFolder
		if object.Size == 0 && strings.HasSuffix(name, hadoopMarker) {
			name, isFolder = strings.TrimSuffix(name, hadoopMarker), true
		}
		name = cleanPath(name)
		if !filepath.IsLocal(name) || (name == "." && !isFolder) {
			return plan, fmt.Errorf("the object %q %w", object.Name, ErrUnsafePath)
		}
		folder := name
		if isFolder {
			plan.folders = append(plan.folders, shortened(name))
		} else {
			folder = path.Dir(name)
			candidates = append(candidates, object)
		}
		for ; folder != "." && !parents[folder]; folder = path.Dir(folder) {
			parents[folder], taken[spell(shortened(folder))] = true, true
		}
	}

	// A file whose name is a path as it stands has the first claim to it.
	var later []Placed
	for _, file := range candidates {
		switch {
		case file.Size == 0 && parents[file.Path]:
			// Some tools mark a folder with an empty object of its name.
		case file.Path != shortened(cleanPath(file.Path)) || taken[spell(file.Path)]:
			later = append(later, file)
		default:
			taken[spell(file.Path)] = true
			plan.files = append(plan.files, file)
		}
	}
	for _, file := range later {
		wanted := cleanPath(file.Path)
		file.Path = shortened(wanted)
		for n := 2; taken[spell(file.Path)]; n++ {
			extension := path.Ext(wanted)
			file.Path = shortened(fmt.Sprintf("%s~%d%s", strings.TrimSuffix(wanted, extension), n, extension))
		}
		if shortened(wanted) != wanted {
			plan.warnings = append(plan.warnings, fmt.Sprintf("the object %q is written to %q, as its name is too long for a disk", file.Name, file.Path))
		} else if file.Path != wanted {
			plan.warnings = append(plan.warnings, fmt.Sprintf("the object %q is written to %q, as %q is taken", file.Name, file.Path, wanted))
		}
		taken[spell(file.Path)] = true
		plan.files = append(plan.files, file)
	}
	return plan, nil
}

func cleanPath(name string) string { return filepath.ToSlash(filepath.Clean("./" + name)) }

const (
	// maxFileName is what disks allow for one part of a path, in bytes. Storage allows four times as much.
	maxFileName = 255
	// maxExtension bounds what is taken for an extension, and kept.
	maxExtension = 16
)

// shortened cuts each part of a path that no disk would take. A hash of the whole part keeps it apart from others.
func shortened(name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		if len(part) <= maxFileName {
			continue
		}
		end := fmt.Sprintf("~%016x", xxhash.Sum64String(part))
		if extension := path.Ext(part); len(extension) <= maxExtension {
			end += extension
		}
		parts[i] = strings.ToValidUTF8(part[:maxFileName-len(end)], "") + end
	}
	return strings.Join(parts, "/")
}

// spellingIn tries whether a folder tells capitals from small letters, and two ways to write an accent
// from each other. A Mac's does neither. The function returned removes the differences that do not count.
func spellingIn(root *os.Root, dir string) func(string) string {
	stem := filepath.Join(dir, partialPrefix+rand.Text())
	// A folder that cannot be written to fails the download itself, if there is anything to write.
	_ = root.WriteFile(stem+"a\u00e9", nil, 0o600)
	_, caseErr := root.Lstat(stem + "A\u00e9")
	_, accentErr := root.Lstat(stem + "ae\u0301")
	_ = root.Remove(stem + "a\u00e9")
	return func(name string) string {
		if caseErr == nil {
			name = strings.ToLower(name)
		}
		if accentErr == nil {
			name = norm.NFC.String(name)
		}
		return name
	}
}
