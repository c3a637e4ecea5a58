package profile

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/localcloud"
)

// emulatorVariable would make Google's Storage client send no token, which the local cloud asks for.
const emulatorVariable = "STORAGE_EMULATOR_HOST"

// LocalHome returns the folder of the user's local cloud.
func (t Target) LocalHome() (localcloud.Home, error) {
	home, err := HomeOf(t.Env)
	return localcloud.Home(filepath.Join(string(home), "local")), err
}

// Executable returns the path of the mayfly binary.
func (t Target) Executable() (string, error) {
	if t.Program != "" {
		return t.Program, nil
	}
	return os.Executable()
}

// LocalIsDown reports whether the local cloud is chosen and Connect would have to start it.
func (t Target) LocalIsDown(ctx context.Context) bool {
	if !t.IsLocal() {
		return false
	}
	home, err := t.LocalHome()
	if err == nil {
		_, err = home.Connect(ctx)
	}
	return err != nil
}

// StartLocal reaches the local cloud, starting it if it is down.
func (t Target) StartLocal(ctx context.Context) (localcloud.Client, error) {
	cloud, started, err := t.startLocal(ctx)
	if started && err == nil {
		t.Report.Say("Started the local cloud at %s; \"mayfly local down\" stops it.", cloud.Endpoint)
	}
	return cloud, err
}

func (t Target) startLocal(ctx context.Context) (cloud localcloud.Client, started bool, err error) {
	home, homeErr := t.LocalHome()
	program, programErr := t.Executable()
	// Google's client reads the process's variables, and not Env.
	if err := errors.Join(homeErr, programErr, os.Unsetenv(emulatorVariable)); err != nil {
		return cloud, false, err
	}
	return home.Up(ctx, []string{program, "local", "serve", string(home)}, t.Env.Without(emulatorVariable))
}

// BorrowLocal runs use on the local cloud, whichever cloud is chosen. If it has to start that, it stops it again.
func (t Target) BorrowLocal(ctx context.Context, use func(localcloud.Client, *client.Client) error) (err error) {
	t.Local = true
	cloud, started, err := t.startLocal(ctx)
	if err != nil {
		return err
	}
	if started {
		home, _ := t.LocalHome() // It has just been found.
		defer func() {
			_, downErr := home.Down(context.WithoutCancel(ctx))
			err = errors.Join(err, downErr)
		}()
	}
	c, err := t.Connect(ctx, Submitter)
	if err != nil {
		return err
	}
	return use(cloud, c)
}
