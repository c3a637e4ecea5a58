package guest

import (
	"context"
	"errors"
	"flag"
	"io/fs"
	"os"
	"time"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
)

// Gcsfuse stands in for gcsfuse, which needs FUSE and the right to mount. It takes the arguments that the
// agent gives the real one, and leaves a read-only copy, fetched as the VM's account.
func Gcsfuse(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("gcsfuse", flag.ContinueOnError)
	flags.Bool("implicit-dirs", false, "")
	flags.String("o", "", "")
	prefix := flags.String("only-dir", "", "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() != 2 {
		return errors.New("gcsfuse needs a bucket and a mount point")
	}
	if *prefix != "" {
		*prefix += "/"
	}
	storage, err := store.NewStreamingClient(ctx, cloudapi.FromMetadata())
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(flags.Arg(1))
	if err != nil {
		return err
	}
	defer root.Close()
	mover := transfer.Mover{Bucket: storage.Bucket(flags.Arg(0)), Patience: time.Minute}
	objects, err := mover.Objects(ctx, *prefix)
	if err == nil {
		err = mover.DownloadTree(ctx, objects, *prefix, root, ".")
	}
	if err != nil {
		return err
	}
	return fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return root.Chmod(path, 0o555)
		default:
			return root.Chmod(path, 0o444)
		}
	})
}
