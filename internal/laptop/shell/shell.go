// Package shell holds what a shell gives a command: variables and a working directory. Code that takes them from
// an Env, and not from the process, can run many times at once in one process, each time with its own.
package shell

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const onWindows = runtime.GOOS == "windows"

// Env is the surroundings of one command.
type Env struct {
	// Vars are the variables, each as NAME=value. Of two with one name the later counts.
	Vars []string
	// Dir is where relative paths start. If it is empty they are left to the operating system.
	Dir string
}

// OfProcess returns this process's own surroundings.
func OfProcess() Env { return Env{Vars: os.Environ()} }

// Get returns a variable's value, which is empty if it is not set.
func (e Env) Get(name string) string {
	for _, variable := range slices.Backward(e.Vars) {
		key, value, _ := strings.Cut(variable, "=")
		if key == name || (onWindows && strings.EqualFold(key, name)) {
			return value
		}
	}
	return ""
}

// Without returns the variables, less those named. The result is never nil, which to os/exec means the process's own.
func (e Env) Without(names ...string) []string {
	return slices.DeleteFunc(append([]string{}, e.Vars...), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(names, name)
	})
}

// UserHome returns the user's home folder.
func (e Env) UserHome() (string, error) {
	name, spelled := "HOME", "$HOME"
	if onWindows {
		name, spelled = "USERPROFILE", "%userprofile%"
	}
	if dir := e.Get(name); dir != "" {
		return dir, nil
	}
	return "", fmt.Errorf("%s is not defined", spelled)
}

// TempDir returns the folder to give to os.CreateTemp. It is empty for the system's default.
func (e Env) TempDir() string {
	if onWindows {
		return ""
	}
	return e.Path(e.Get("TMPDIR"))
}

// Path returns the path to give to the operating system for one that the user typed.
func (e Env) Path(typed string) string {
	if e.Dir == "" || typed == "" || filepath.IsAbs(typed) {
		return typed
	}
	// filepath.Join would shorten link/.., which may lead somewhere else.
	return e.Dir + string(filepath.Separator) + typed
}

// Open opens a file for reading. An error names the file as the user typed it.
func (e Env) Open(typed string) (*os.File, error) {
	file, err := os.Open(e.Path(typed))
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Path = typed
	}
	return file, err
}

// LookPath finds a program in PATH. Like os/exec, it never takes one from a relative folder.
func (e Env) LookPath(program string) (string, error) {
	for _, dir := range filepath.SplitList(e.Get("PATH")) {
		found, err := exec.LookPath(filepath.Join(dir, program))
		if err == nil && filepath.IsAbs(dir) {
			return found, nil
		}
	}
	return "", &exec.Error{Name: program, Err: exec.ErrNotFound}
}
