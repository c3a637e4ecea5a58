package localcloud

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/googleapis/gax-go/v2"

	"mayfly.dev/mayfly/internal/system"
)

// The files of a home that clients look at.
const (
	addressFile = "address.json"
	tokenFile   = "token"
	logFile     = "cloud.log"
	// runningLock is held by the cloud for as long as it lives; startingLock by whoever starts or stops it.
	runningLock  = "running.lock"
	startingLock = "starting.lock"
)

const (
	pollInterval = 20 * time.Millisecond
	startLimit   = 2 * time.Minute
)

// ErrNotRunning means that a home's cloud is down.
var ErrNotRunning = errors.New("the local cloud is not running")

// Home is the directory that holds one local cloud.
type Home string

func (h Home) file(name string) string { return filepath.Join(string(h), name) }

// LogPath is where the cloud and its functions log.
func (h Home) LogPath() string { return h.file(logFile) }

func (h Home) address() (Client, error) {
	var address Client
	data, err := os.ReadFile(h.file(addressFile))
	if err == nil {
		err = json.Unmarshal(data, &address)
	}
	return address, err
}

func (h Home) saveAddress(address Client) error {
	data, err := json.Marshal(address)
	if err != nil {
		return err
	}
	// gcloud takes a token only from a file of its own.
	if err := errors.Join(os.WriteFile(h.file(tokenFile), []byte(address.Token), 0o600), os.WriteFile(h.file(addressFile+".new"), data, 0o600)); err != nil {
		return err
	}
	return os.Rename(h.file(addressFile+".new"), h.file(addressFile))
}

func (h Home) running() bool {
	lock := flock.New(h.file(runningLock))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// Connect returns a client of the running cloud, or ErrNotRunning.
func (h Home) Connect(ctx context.Context) (Client, error) {
	if !h.running() {
		return Client{}, ErrNotRunning
	}
	client, err := h.address()
	if err == nil {
		_, err = client.Status(ctx)
	}
	return client, err
}

// exclusively keeps two commands from starting or stopping the cloud at once.
func (h Home) exclusively(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return err
	}
	lock := flock.New(h.file(startingLock))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return fmt.Errorf("wait for another command to start or stop the local cloud: %w", err)
	}
	return work(ctx)
}

// Up returns a client of the cloud. If that is not running, it starts it by the command serve with the
// variables env, and says so.
func (h Home) Up(ctx context.Context, serve, env []string) (client Client, started bool, err error) {
	if !system.HasGuests {
		return client, false, errors.New("the local cloud needs Linux or macOS; on Windows, run it under WSL")
	}
	if client, err = h.Connect(ctx); err == nil {
		return client, false, nil
	}
	err = h.exclusively(ctx, func(ctx context.Context) error {
		var exited <-chan error
		for {
			client, err = h.Connect(ctx)
			if errors.Is(err, ErrNotRunning) && !started {
				started = true
				if exited, err = h.spawn(serve, env); err != nil {
					return err
				}
			} else if err == nil {
				return nil
			}
			select {
			case <-exited:
				return fmt.Errorf("the local cloud did not start: %s", h.lastLogLine())
			case <-ctx.Done():
				return fmt.Errorf("the local cloud does not answer; see %s: %w", h.LogPath(), ctx.Err())
			case <-time.After(pollInterval):
			}
		}
	})
	return client, started, err
}

func (h Home) spawn(serve, env []string) (<-chan error, error) {
	log, err := os.OpenFile(h.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(serve[0], serve[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = string(h), env, log, log
	// A session of its own, so that it outlives the terminal and does not hear its Ctrl-C.
	system.OwnSession(cmd)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the local cloud: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	return exited, nil
}

func (h Home) lastLogLine() string {
	data, _ := os.ReadFile(h.LogPath()) // The message is only shorter without it.
	text := strings.TrimSpace(string(data))
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// Down stops the cloud and its VMs, and returns once they are gone. It reports whether the cloud was running.
func (h Home) Down(ctx context.Context) (bool, error) {
	if !h.running() {
		return false, nil
	}
	return true, h.exclusively(ctx, func(ctx context.Context) error {
		for h.running() {
			if client, err := h.address(); err == nil {
				_ = client.call(ctx, "down", struct{}{}, &Status{}) // The lock tells whether it has stopped.
			}
			if err := gax.Sleep(ctx, pollInterval); err != nil {
				return fmt.Errorf("the local cloud did not stop; see %s: %w", h.LogPath(), err)
			}
		}
		return nil
	})
}

// Env returns the variables that point curl, gcloud and mayfly at the cloud, as NAME=value.
func (h Home) Env(client Client) []string {
	d := Deployment()
	return append([]string{
		"MAYFLY_PROFILE=local",
		"MAYFLY_LOCAL_ENDPOINT=" + client.Endpoint,
		"MAYFLY_LOCAL_TOKEN=" + client.Token,
		"MAYFLY_PROJECT=" + d.Project,
		"MAYFLY_SUBMIT_TOPIC=" + d.SubmitTopic,
		"MAYFLY_OPERATOR_TOPIC=" + d.OperatorTopic(),
		"MAYFLY_RESULTS_TOPIC=" + d.ResultsTopic,
		"MAYFLY_CONTROL_BUCKET=" + d.ControlBucket,
		"MAYFLY_DATA_BUCKET=" + d.DataBucket,
		"CLOUDSDK_CONFIG=" + h.file("gcloud"),
		"CLOUDSDK_AUTH_ACCESS_TOKEN_FILE=" + h.file(tokenFile),
	}, clientEnv(client.Endpoint, strings.TrimPrefix(client.Endpoint, "http://"))...)
}
