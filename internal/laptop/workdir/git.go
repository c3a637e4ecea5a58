package workdir

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/text/unicode/norm"

	"mayfly.dev/mayfly/internal/laptop/shell"
)

// repository asks git about the files of one checkout.
type repository struct {
	top string
	// tracked holds the paths in the index, and the folders above them.
	tracked map[string]bool

	checker   *exec.Cmd
	questions io.WriteCloser
	answers   *bufio.Reader
}

func isCheckout(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// hookVariables are set where git runs a hook. They would make every checkout look like that one.
var hookVariables = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_LITERAL_PATHSPECS"}

func gitCommand(env shell.Env, top string, args ...string) *exec.Cmd {
	git, err := env.LookPath("git")
	cmd := exec.Command(git, args...)
	cmd.Dir, cmd.Err = top, err
	cmd.Env = append(env.Without(hookVariables...), "GIT_FLUSH=1", "GIT_CEILING_DIRECTORIES="+filepath.Dir(top))
	return cmd
}

func gitOutput(env shell.Env, top string, args ...string) (string, error) {
	output, err := gitCommand(env, top, args...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok && len(failure.Stderr) > 0 {
		firstLine, _, _ := bytes.Cut(failure.Stderr, []byte("\n"))
		err = errors.New(string(firstLine))
	}
	return strings.TrimSuffix(string(output), "\n"), err
}

func openRepository(env shell.Env, top string) (*repository, error) {
	index, err := gitOutput(env, top, "ls-files", "-z", "--cached")
	if err != nil {
		return nil, err
	}
	r := &repository{top: top, tracked: map[string]bool{}}
	for name := range strings.SplitSeq(norm.NFC.String(index), "\x00") {
		for ; name != "." && !r.tracked[name]; name = path.Dir(name) {
			r.tracked[name] = true
		}
	}
	// With the index, git would search all of it for each path.
	r.checker = gitCommand(env, top, "check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching")
	if r.questions, err = r.checker.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := r.checker.StdoutPipe()
	if err != nil {
		return nil, err
	}
	r.answers = bufio.NewReader(answers)
	return r, r.checker.Start()
}

func (r *repository) close() {
	// Every answer has been read. The exit status only says whether anything was ignored.
	_ = r.questions.Close()
	_ = r.checker.Wait()
}

func (r *repository) relative(file string) string {
	name, _ := filepath.Rel(r.top, file) // Both are absolute.
	return filepath.ToSlash(name)
}

// tracks reports whether a file, or anything in a folder, is in the index. Nothing is in a nil repository.
func (r *repository) tracks(file string) bool {
	// macOS may spell an accent otherwise than git does.
	return r != nil && r.tracked[norm.NFC.String(r.relative(file))]
}

// judge says what git's ignore rules make of a path, tracked or not.
func (r *repository) judge(file string) (verdict, error) {
	// Without the dot, a name that starts with a colon would be taken for an option.
	_, err := io.WriteString(r.questions, "./"+r.relative(file)+"\x00")
	var fields [4]string // The ignore file, the line's number, the line and the path.
	for i := 0; i < len(fields) && err == nil; i++ {
		fields[i], err = r.answers.ReadString(0)
		fields[i] = strings.TrimSuffix(fields[i], "\x00")
	}
	if err != nil {
		return verdict{}, fmt.Errorf("git check-ignore gave no answer for %s: %w", file, err)
	}
	source, line := fields[0], fields[2]
	if line == "" {
		return verdict{}, nil
	}
	return verdict{source: source + ": " + line, excluded: !strings.HasPrefix(line, "!")}, nil
}

// checkoutRules reads the rules that lie in no .gitignore: the user's global ones, and info/exclude.
// Where git cannot say where they are, they are looked for in the usual places.
func checkoutRules(env shell.Env, top string) rules {
	home, _ := env.UserHome()
	config := cmp.Or(env.Get("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	global, _ := gitOutput(env, top, "config", "--path", "core.excludesFile")
	exclude, _ := gitOutput(env, top, "rev-parse", "--git-path", "info/exclude")

	var list rules
	for _, file := range []string{cmp.Or(global, filepath.Join(config, "git", "ignore")), cmp.Or(exclude, ".git/info/exclude")} {
		if !filepath.IsAbs(file) {
			file = filepath.Join(top, file)
		}
		own, _ := readRules(file, top) // Git too goes on without a file that it cannot read.
		list = append(list, own...)
	}
	return list
}
