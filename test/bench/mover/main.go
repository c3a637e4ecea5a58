// Mover is the transfer engine in a process of its own, so that it can be timed like gcloud and rclone.
//
//	mover ENDPOINT BUCKET upload|download|save|restore DIR PREFIX
//
// It prints its peak memory.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"mayfly.dev/mayfly/internal/agent/watch"
	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
)

var verbs = map[string]func(ctx context.Context, mover transfer.Mover, dir, prefix string) error{
	"upload": upload, "download": download, "save": save, "restore": restore,
}

func main() {
	ctx := context.Background()
	client, err := store.NewStreamingClient(ctx, cloudapi.WithToken(os.Args[1], "token"))
	if err != nil {
		log.Fatal(err)
	}
	mover := transfer.Mover{Bucket: client.Bucket(os.Args[2]), Patience: time.Minute, Scratch: "parts/"}
	if err := verbs[os.Args[3]](ctx, mover, os.Args[4], os.Args[5]); err != nil {
		log.Fatal(err)
	}
	// What the parent learns from wait4 would include its own peak.
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1])
}

func refuse(warning string) { log.Fatal(warning) }

func upload(ctx context.Context, mover transfer.Mover, dir, prefix string) error {
	files, err := transfer.ListTree(dir, refuse)
	if err != nil {
		return err
	}
	return mover.UploadFiles(ctx, dir, files, prefix, refuse)
}

func download(ctx context.Context, mover transfer.Mover, dir, prefix string) error {
	objects, err := mover.Files(ctx, prefix)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	return errors.Join(mover.DownloadTree(ctx, objects, prefix, root, "."), root.Close())
}

func save(ctx context.Context, mover transfer.Mover, dir, prefix string) error {
	source := watch.New(watch.Options{Checkpoints: dir, Output: dir + ".output", Staging: os.TempDir()})
	saver := snapshot.Saver{
		Mover: mover, Source: source, Warn: refuse,
		Prefix:   func(int) string { return prefix },
		Announce: func(context.Context, []protocol.Snapshot) error { return nil },
	}
	source.End(snapshot.Succeeded)
	return saver.Finish(ctx, true)
}

// restore moves the checkpoint to where the other tools put their files.
func restore(ctx context.Context, mover transfer.Mover, dir, prefix string) error {
	restored, err := snapshot.Restorer{Mover: mover, Target: snapshot.Disk{Root: dir}}.Restore(ctx, protocol.Snapshot{Prefix: prefix})
	if err != nil {
		return err
	}
	return os.Rename(filepath.Join(dir, snapshot.CheckpointDir, restored.Resume), filepath.Join(dir, restored.Resume))
}
