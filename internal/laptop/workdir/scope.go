package workdir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// scope is all that decides which entries of one folder are ignored.
type scope struct {
	// repo is the innermost checkout. It is nil if there is none, or git cannot be asked.
	repo *repository
	// admitted marks a folder that git ignores and the user wants. Git would call all of it ignored.
	admitted bool
	// trackedOnly is the rule against a folder that is entered only for its tracked files.
	trackedOnly verdict
	// git holds git's rules as read here, for where git has no answer. outer are those from around a nested checkout.
	git, outer rules
	mayfly     rules
	// sky takes the place of git's rules if usesSky is set.
	sky     rules
	usesSky bool
}

// scopeAbove gathers what holds for the workdir from the folders between its repository's top and itself.
// The user has asked for the workdir, so a rule that leaves it out is dropped.
func (l *Listing) scopeAbove(skyPilot bool) (s scope, err error) {
	chain := pathFromCheckout(l.Dir)
	for i, parent := range chain[:len(chain)-1] {
		if s, err = l.enter(s, parent); err != nil {
			return s, err
		}
		s.git = s.git.admitting(chain[i+1])
		s.mayfly = s.mayfly.admitting(chain[i+1])
	}
	if skyPilot {
		_, err := os.Stat(filepath.Join(l.Dir, skyIgnore))
		s.usesSky = err == nil
	}
	if s.repo != nil {
		var own verdict
		own, err = s.repo.judge(l.Dir)
		s.admitted = own.excluded
	}
	return s, err
}

// pathFromCheckout lists the folders from the top of dir's checkout down to dir, or dir alone if it is in none.
func pathFromCheckout(dir string) []string {
	chain := []string{dir}
	for !isCheckout(chain[0]) {
		parent := filepath.Dir(chain[0])
		if parent == chain[0] {
			return []string{dir}
		}
		chain = slices.Insert(chain, 0, parent)
	}
	return chain
}

// enter adds what a folder itself brings: its ignore files and, if it is a checkout, its repository.
func (l *Listing) enter(s scope, dir string) (scope, error) {
	if isCheckout(dir) {
		repo, err := openRepository(l.env, dir)
		if err == nil {
			l.repositories = append(l.repositories, repo)
			s.repo = repo
		} else {
			l.Warnings = append(l.Warnings, fmt.Sprintf("git cannot be asked about %s (%v), so its files count as untracked", dir, err))
			s.repo = nil
		}
		s.admitted = false
		s.trackedOnly = verdict{}
		s.outer = s.git
		s.git = slices.Concat(s.git, checkoutRules(l.env, dir))
	}
	var gitErr, mayflyErr, skyErr error
	s.git, gitErr = s.git.with(dir, gitIgnore)
	s.mayfly, mayflyErr = s.mayfly.with(dir, mayflyIgnore)
	if s.usesSky {
		s.sky, skyErr = s.sky.with(dir, skyIgnore)
	}
	return s, errors.Join(gitErr, mayflyErr, skyErr)
}

// ignores applies git's rules, or SkyPilot's in their place. It takes no account of what is tracked.
func (s scope) ignores(file string, isDir bool) (verdict, error) {
	switch {
	case s.usesSky:
		return s.sky.judge(file, isDir), nil
	case s.trackedOnly.excluded:
		return s.trackedOnly, nil
	case s.repo == nil || s.admitted:
		return s.git.judge(file, isDir), nil
	}
	own, err := s.repo.judge(file)
	if err != nil || own != (verdict{}) {
		return own, err
	}
	return s.outer.judge(file, isDir), nil
}
