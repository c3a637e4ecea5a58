package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/workdir"
)

// answerLimit is how long submit and cancel wait to hear that their command is saved.
const answerLimit = 5 * time.Second

func (a *app) submitCommand() *cobra.Command {
	var o jobOptions
	cmd := &cobra.Command{
		Use:   "submit [FILE] [-- ARGV]",
		Short: "Submit a job, print its ID and return",
		Example: `  id=$(mayfly submit job.yaml)
  mayfly submit --gpu H100:8 --env LR=1e-5 -- python train.py
  mayfly submit --dry-run job.yaml`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			c, ids, err := a.startAll(ctx, o, false)
			for _, id := range ids {
				err = errors.Join(err, a.printSubmitted(ctx, c, id))
			}
			return err
		},
	}
	o.bind(cmd)
	return cmd
}

func (a *app) printSubmitted(ctx context.Context, c *client.Client, id string) error {
	if !a.json {
		a.print("%s", id)
		return nil
	}
	status, err := c.Status(ctx, id)
	if err != nil {
		return err
	}
	return a.printJSON(status)
}

func (a *app) runCommand() *cobra.Command {
	var o jobOptions
	cmd := &cobra.Command{
		Use:   "run [FILE] [-- ARGV]",
		Short: "Submit a job, stream its output and wait for it",
		Long: `Submit a job, stream its output to stdout and wait until its VMs are gone.

ARGV replaces the file's run; without a file it runs in an upload of this folder.
With neither, the job is ` + defaultFile + `. With --json the job's output goes to stderr.

` + exitStatusHelp,
		Example: `  mayfly run --local -- python train.py --epochs 3
  mayfly run job.yaml --id "ci-$RUN_ID"`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			defer a.outliveClosedPipes()()
			c, ids, err := a.startAll(cmd.Context(), o, true)
			if err != nil {
				return err
			}
			return a.awaitAll(cmd.Context(), c, ids)
		},
	}
	o.bind(cmd)
	return cmd
}

func (a *app) awaitWithOutput(ctx context.Context, c *client.Client, id string) error {
	output := a.stdout
	if a.json {
		output = a.stderr
	}
	return a.await(ctx, c, id, &logPrinter{app: a, client: c, logsOptions: logsOptions{follow: true}, out: output})
}

// start submits the job that the arguments describe or, for a dry run, shows it.
func (a *app) start(ctx context.Context, o jobOptions, insist bool) (*client.Client, string, error) {
	d, err := a.prepare(ctx, o)
	if err != nil {
		return nil, "", err
	}
	return a.startDraft(ctx, d, o.dryRun, insist)
}

func (a *app) startDraft(ctx context.Context, d draft, dryRun, insist bool) (*client.Client, string, error) {
	if dryRun {
		return nil, "", a.dryRun(d)
	}
	c, err := a.connect(ctx)
	if err != nil {
		return nil, "", err
	}
	d.job.ID = cmp.Or(d.job.ID, newID("job"))
	if err = a.submit(ctx, c, d, insist); err == nil && d.job.Workdir == "" {
		a.say("Workdir: none. To run in an upload of the job file's folder, add \"workdir: .\"")
	}
	return c, d.job.ID, err
}

// submit uploads and publishes a job. If insist is set it waits for the controller's answer however long that takes.
func (a *app) submit(ctx context.Context, c *client.Client, d draft, insist bool) error {
	a.say("Job %s", d.job.ID)
	d.job.IgnoreRules = "" // They have chosen the files, and are no part of what runs.
	upload := func() error { return nil }
	codeIsGone := func() bool { return false }
	if d.files != nil {
		archive, name, err := a.pack(d)
		defer os.Remove(archive)
		if err != nil {
			return err
		}
		d.job.Workdir = spec.ObjectURL{Bucket: c.Deployment.DataBucket, Name: name}.String()
		upload = func() error { return a.upload(ctx, c, d, archive, name) }
		codeIsGone = func() bool {
			condemned, _ := c.Stored().Condemned(ctx, name) // If that is not known, the refusal stands.
			return condemned
		}
	}
	if exists, err := c.Exists(ctx, d.job); exists || err != nil {
		if exists {
			a.say("This job was submitted before, and is not run again.")
		}
		return err
	}
	err := a.publish(ctx, c, d, upload, insist)
	if _, refused := errors.AsType[spec.Problems](err); refused && codeIsGone() {
		// The last job that had the same code was removed after the upload was found to be there.
		err = a.publish(ctx, c, d, upload, insist)
	}
	return err
}

func (a *app) publish(ctx context.Context, c *client.Client, d draft, upload func() error, insist bool) error {
	if err := upload(); err != nil {
		return err
	}
	ticket, err := c.Submit(ctx, d.job)
	if err != nil {
		return err
	}
	accepted, err := c.AwaitVerdict(ctx, ticket, answerLimit)
	if err == nil && !accepted {
		a.say("The job is published, but the submit function has not answered yet. It starts once the function does.")
	}
	for insist && err == nil && !accepted {
		accepted, err = c.AwaitVerdict(ctx, ticket, time.Hour)
	}
	if ctx.Err() != nil {
		return a.detached(d.job.ID)
	}
	return err
}

// pack writes the workdir to a temporary file, and returns that and the object's name.
func (a *app) pack(d draft) (path, name string, err error) {
	archive, err := os.CreateTemp(a.env.TempDir(), "mayfly-workdir-*.tar.gz")
	if err != nil {
		return "", "", err
	}
	hash, err := d.files.Pack(archive)
	if err = errors.Join(err, archive.Close()); err != nil {
		err = badInput("%v", err)
	}
	return archive.Name(), protocol.WorkdirName(hash), err
}

// discardLimit is how long an upload that was interrupted may take to remove its parts.
const discardLimit = 5 * time.Second

func (a *app) upload(ctx context.Context, c *client.Client, d draft, archive, name string) error {
	a.say("Workdir: %s, %s", show.Counted(len(d.files.Files), "file"), size(d.files.Bytes))
	// Credentials have been named already.
	omitted := slices.DeleteFunc(slices.Clone(d.files.Omitted), func(o workdir.Omission) bool { return o.Credential })
	if len(omitted) > 0 {
		var names []string
		for _, omission := range omitted[:min(len(omitted), shownFiles)] {
			names = append(names, omission.Path)
		}
		if len(omitted) > shownFiles {
			names = append(names, "...")
		}
		a.say("Left out: %s (--dry-run says why; a line such as !data in .mayflyignore brings one back)", strings.Join(names, ", "))
	}
	mover := c.Data()
	var condemned bool
	if _, err := mover.Bucket.Stat(ctx, name); err == nil {
		// One that is about to be deleted is written again, which saves it.
		if condemned, err = c.Stored().Condemned(ctx, name); err != nil || !condemned {
			return err
		}
	}
	info, err := os.Stat(archive)
	if err != nil {
		return err
	}
	bar := a.progress("Uploading", info.Size())
	defer bar.close()
	mover.KeepExisting, mover.Progress, mover.Scratch = !condemned, bar.advance, protocol.WorkdirPartPrefix(rand.Text())
	_, err = mover.Upload(ctx, archive, name)
	if info.Size() > mover.Tuning.Resolved().MinPart {
		// Parts stay after a failure, and where someone else stored the same workdir first.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardLimit)
		defer cancel()
		_ = transfer.RemoveAll(ctx, mover.Bucket, mover.Scratch) // Failing that, the bucket's rule removes them in a day.
	}
	return err
}
