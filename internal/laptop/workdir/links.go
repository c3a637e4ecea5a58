package workdir

import (
	"os"
	"path/filepath"
)

// Link is a link that leads out of the workdir. It is uploaded as it is, and what it leads to is not.
type Link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// linkTarget returns what a link is to hold on the VM, and notes one that leaves the workdir.
func (l *Listing) linkTarget(name string) (string, error) {
	link := filepath.Join(l.Dir, name)
	target, err := os.Readlink(link)
	if err != nil {
		return "", err
	}
	readsInside := !filepath.IsAbs(target) && filepath.IsLocal(filepath.Join(filepath.Dir(name), target))
	end, err := filepath.EvalSymlinks(link)
	exists := err == nil
	endsInside := exists && l.holds(end)
	switch {
	case readsInside && (endsInside || !exists):
		// The job may yet make what it leads to.
	case endsInside:
		// It goes by the workdir's own path, which is another on the VM.
		target, err = filepath.Rel(filepath.Dir(link), end)
		return filepath.ToSlash(target), err
	default:
		l.OutsideLinks = append(l.OutsideLinks, Link{Path: name, Target: target})
	}
	return filepath.ToSlash(target), nil
}

func (l *Listing) holds(file string) bool {
	below, err := filepath.Rel(l.Dir, file)
	return err == nil && filepath.IsLocal(below)
}
