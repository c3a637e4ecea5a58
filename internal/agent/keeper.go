package agent

import (
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"mayfly.dev/mayfly/internal/agent/proctree"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/system"
)

// Tasks that share a VM without containers each run under a keeper: a copy of the agent's program that adopts the
// task's orphans. So all of one task's processes can be told from another's, and ended.

// keeperVariable makes the program a keeper.
const keeperVariable = "MAYFLY_AGENT_KEEPER"

// keeperRequest starts a command.
type keeperRequest struct {
	Dir       string
	Env, Argv []string
}

// keep serves requests on stdin until it closes, and tells on descriptor 3 how each command ended.
func keep() error {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM) // A shutdown signals everything, and the task needs its time.
	system.CloseOnExec(3)
	if err := proctree.Adopt(); err != nil {
		return err
	}
	defer proctree.Kill()
	news := make(chan Exit)
	go func() {
		agent := gob.NewEncoder(os.NewFile(3, "agent"))
		for item := range news {
			_ = agent.Encode(item) // If the agent is gone, stdin closes too.
		}
	}()
	for requests := gob.NewDecoder(os.Stdin); ; {
		var request keeperRequest
		if requests.Decode(&request) != nil {
			return nil
		}
		exited, err := (&host{dir: request.Dir, env: request.Env, output: os.Stdout}).run(request.Argv)
		if err != nil {
			return err
		}
		go func() { news <- <-exited }()
	}
}

// kept is a Sandbox in a keeper.
type kept struct {
	*proctree.Tree
	host     *host
	lifeline *os.File
	requests *gob.Encoder
	exits    chan Exit
	// exited is closed once the keeper is gone.
	exited chan struct{}
}

func startKeeper(h *host) (*kept, error) {
	self, selfErr := os.Executable()
	stdin, lifeline, stdinErr := os.Pipe()
	news, answers, newsErr := os.Pipe()
	if err := errors.Join(selfErr, stdinErr, newsErr); err != nil {
		return nil, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = append(os.Environ(), keeperVariable+"=1"), stdin, h.output, os.Stderr, []*os.File{answers}
	done, err := proctree.Start(cmd)
	if err = errors.Join(err, stdin.Close(), answers.Close()); err != nil {
		return nil, errors.Join(err, lifeline.Close(), news.Close())
	}
	k := &kept{Tree: proctree.Below(cmd.Process.Pid, h.output), host: h, lifeline: lifeline, requests: gob.NewEncoder(lifeline), exits: make(chan Exit, 2), exited: make(chan struct{})}
	go func() {
		defer news.Close()
		k.listen(gob.NewDecoder(news))
		<-done
		close(k.exited)
		k.exits <- Exit{Code: 1, How: "lost its keeper"}
	}()
	return k, nil
}

func (k *kept) listen(keeper *gob.Decoder) {
	for exit := (Exit{}); keeper.Decode(&exit) == nil; exit = (Exit{}) {
		k.exits <- exit
	}
}

func (k *kept) Start(command spec.Command) (<-chan Exit, error) {
	return k.exits, k.requests.Encode(keeperRequest{Dir: k.host.dir, Env: k.host.env, Argv: commandLine(command)})
}

func (k *kept) Intact() bool { return !isClosed(k.exited) }

func (k *kept) Close() {
	_ = k.lifeline.Close() // Closing a pipe does not fail.
	<-k.exited
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
