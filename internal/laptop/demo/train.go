// Package demo is the job that "mayfly demo" runs: a small neural network that learns to tell two
// spirals apart. It uses only what any job is given, and needs nothing installed.
package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"mayfly.dev/mayfly/internal/laptop/shell"
)

// WeightsFile is the artifact.
const WeightsFile = "weights.json"

const (
	steps           = 600
	reportEvery     = 50
	checkpointEvery = 200
)

// Options say where the job's files go.
type Options struct {
	CheckpointDir, ResumeFrom, OutputDir string
	// Pace is a pause after each step, so that a person can watch.
	Pace time.Duration
	// ExpectPreemption makes a first attempt wait near its end, so that a slow machine cannot miss the moment.
	ExpectPreemption bool
}

// FromEnvironment reads the variables that Mayfly sets for a job.
func FromEnvironment(env shell.Env, expectPreemption bool) Options {
	o := Options{
		CheckpointDir: env.Get("MAYFLY_CHECKPOINT_DIR"), ResumeFrom: env.Get("MAYFLY_RESUME_FROM"), OutputDir: env.Get("MAYFLY_OUTPUT_DIR"),
		ExpectPreemption: expectPreemption,
	}
	if expectPreemption {
		o.Pace = 6 * time.Millisecond
	}
	return o
}

// Train runs until the model is trained or, once ctx ends, until it has saved. Like many real
// scripts it then returns as if all were well.
func Train(ctx context.Context, o Options, out io.Writer) error {
	if o.CheckpointDir == "" || o.OutputDir == "" {
		return errors.New("this runs only as a job; try \"mayfly demo\"")
	}
	m := newModel()
	if o.ResumeFrom != "" {
		if err := load(filepath.Join(o.ResumeFrom, "model.json"), m); err != nil {
			return err
		}
		fmt.Fprintf(out, "    resuming at step %d\n", m.Step)
	}
	for m.Step < steps {
		m.learn()
		time.Sleep(o.Pace)
		if m.Step%reportEvery == 0 {
			loss, accuracy := m.evaluate()
			fmt.Fprintf(out, "    step %3d/%d  loss %.4f  accuracy %5.1f%%\n", m.Step, steps, loss, 100*accuracy)
		}
		if o.ExpectPreemption && o.ResumeFrom == "" && m.Step == steps-1 {
			<-ctx.Done()
		}
		if ctx.Err() != nil {
			fmt.Fprintf(out, "    SIGTERM: saving step %d\n", m.Step)
			return checkpoint(o.CheckpointDir, m)
		}
		if m.Step%checkpointEvery == 0 {
			if err := checkpoint(o.CheckpointDir, m); err != nil {
				return err
			}
		}
	}
	return save(filepath.Join(o.OutputDir, WeightsFile), m.Weights)
}

func checkpoint(root string, m *model) error {
	dir := filepath.Join(root, fmt.Sprintf("step-%d", m.Step))
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if err := save(filepath.Join(dir, "model.json"), m); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ".mayfly-commit"), nil, 0o666)
}

// save loses nothing: Go writes a float with as many digits as bring it back exactly.
func save[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o666)
}

func load(path string, m *model) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, m)
}
