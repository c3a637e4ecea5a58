package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/admission"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/workdir"
)

// defaultFile is the job that run and submit take when given neither a file nor a command.
const defaultFile = "mayfly.yaml"

// jobOptions are the arguments that run and submit share.
type jobOptions struct {
	file      string
	flags     spec.Flags
	envFiles  []string
	dryRun    bool
	maxUpload string
	// data is the job's document, once it is loaded.
	data   []byte
	loaded bool
}

func (o *jobOptions) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.flags.ID, "id", "", "the job's ID; the same job under the same ID is run once")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "show the offers, the most that it can cost and the upload, and submit nothing")
	o.bindDraft(cmd)
}

// bindDraft binds those that say what the job is.
func (o *jobOptions) bindDraft(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&o.flags.Env, "env", nil, "a variable for the job, as `NAME=value`; can be repeated")
	cmd.Flags().StringArrayVar(&o.envFiles, "env-file", nil, "a `FILE` of variables for the job, one NAME=value a line; can be repeated")
	cmd.Flags().StringVar(&o.flags.GPU, "gpu", "", "the GPUs, such as H100:8, L4 or none, with any alternatives after commas")
	cmd.Flags().StringVar(&o.maxUpload, "max-upload", "1GB", "refuse a workdir larger than this `SIZE`")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, o.flags.Argv = args[:dash], args[dash:]
			if len(o.flags.Argv) == 0 {
				return errors.New("a command must follow --")
			}
		}
		switch {
		case len(args) > 1:
			return fmt.Errorf("expected one job file; put a command after --, as in: mayfly %s -- %s", cmd.Name(), strings.Join(args, " "))
		case cmd.Flags().Changed("id") && o.flags.ID == "":
			// Most likely an unset variable. Making an ID up would let a re-run start a second job.
			return errors.New("--id is empty")
		case len(args) == 1:
			o.file = args[0]
		}
		return nil
	}
}

// draft is a valid job that has not been submitted.
type draft struct {
	job spec.Job
	// files is the local workdir, if the job has one.
	files   *workdir.Listing
	market  placement.Market
	lessons []placement.Lesson
	caps    admission.Caps
}

// read parses the job file together with the flags.
func (a *app) read(o jobOptions, market placement.Market) (spec.Job, error) {
	parse, err := a.open(o)
	if err != nil {
		return spec.Job{}, err
	}
	return parse(spec.Options{Market: market})
}

// load reads the job file and the files of variables once, as one may be stdin.
func (a *app) load(o jobOptions) (_ jobOptions, err error) {
	if o.loaded {
		return o, nil
	}
	if o.file == "" && len(o.flags.Argv) == 0 {
		if _, err := os.Stat(a.env.Path(defaultFile)); err != nil {
			return o, badInput("name a job file, or a command after --; there is no %s here", defaultFile)
		}
		o.file = defaultFile
	}
	if o.data, err = a.document(o.file); err != nil {
		return o, badInput("%v", err)
	}
	for _, name := range o.envFiles {
		if name == "" {
			return o, badInput("--env-file is empty")
		}
		variables, err := a.document(name)
		if err != nil {
			return o, badInput("--env-file %q: %v", name, err)
		}
		o.flags.EnvFiles = append(o.flags.EnvFiles, spec.EnvFile{Name: name, Data: variables})
	}
	o.loaded = true
	return o, nil
}

// open returns the job's parser.
func (a *app) open(o jobOptions) (func(spec.Options) (spec.Job, error), error) {
	o, err := a.load(o)
	if err != nil {
		return nil, err
	}
	return func(opts spec.Options) (spec.Job, error) {
		opts.LocalWorkdir, opts.Flags = true, o.flags
		parsed, err := spec.Parse(o.data, opts)
		if err != nil {
			return parsed, fmt.Errorf("%s is not valid:\n%w%s", cmp.Or(o.file, "the job"), err, importAdvice(o.file, o.data))
		}
		return parsed, nil
	}, nil
}

// check reads a job, and holds it to the deployment's latest prices if they matter.
func (a *app) check(ctx context.Context, o jobOptions) (d draft, err error) {
	parse, err := a.open(o)
	if err != nil {
		return d, err
	}
	// A mistake in the job is worth hearing of even before a profile is chosen.
	chosen, profileErr := a.profile()
	if profileErr != nil {
		_, err := parse(spec.Options{Market: a.market(nil)})
		return d, cmp.Or(err, profileErr)
	}
	d.market = a.market(&chosen)
	if d.job, err = parse(spec.Options{Market: d.market, AnyPrice: true}); err == nil && (o.dryRun || d.job.DependsOnPrices()) {
		a.conditions(ctx, &d)
		_, err = parse(spec.Options{Market: d.market})
	}
	if err == nil {
		a.cautionOn(d)
	}
	return d, err
}

// cautionOn points out terms that are valid, and unlikely to do what their writer hopes.
func (a *app) cautionOn(d draft) {
	if d.job.Work == 0 {
		return
	}
	ranked, _ := d.rank()
	cheapest := func(kinds ...placement.Capacity) float64 {
		usd := math.Inf(1)
		for _, e := range ranked {
			if slices.Contains(kinds, e.Capacity) {
				usd = min(usd, (time.Duration(d.job.Work)+e.Start).Hours()*e.USDPerHour)
			}
		}
		return usd
	}
	switch budget, least, sure := float64(d.job.Budget), cheapest(placement.Capacities...), cheapest(placement.OnDemand); {
	case budget > 0 && budget < least:
		a.say("Note: the work costs at least %s, so the budget will stop the job before it is done.", show.Dollars(least))
	case d.job.Deadline > 0 && math.IsInf(sure, 1):
		advice := "Add on-demand to capacity to rule that out."
		need := d.job.Need()
		if need.GPUs, need.Capacity, need.MaxPrice = need.GPUs[:1], []placement.Capacity{placement.OnDemand}, 0; len(d.market.Offers(need)) == 0 {
			advice = fmt.Sprintf("Google does not sell %s on demand.", d.job.WithDefaults().GPU[0])
		}
		a.say("Note: a stockout can make the job late. %s", advice)
	case d.job.Deadline > 0 && budget > 0 && budget < sure:
		a.say("Note: all the work would cost %s on demand, which is over the budget. An early stockout can make the job late.", show.Dollars(sure))
	}
}

func (a *app) document(file string) ([]byte, error) {
	source := a.stdin
	switch file {
	case "":
		return []byte("workdir: ."), nil
	case "-":
	default:
		opened, err := a.env.Open(file)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		source = opened
	}
	// Enough for the parser to say that it is too large, without reading a model that was named by mistake.
	return io.ReadAll(io.LimitReader(source, 16<<20))
}

// prepare reads the job and lists its workdir. Nothing can bill yet.
func (a *app) prepare(ctx context.Context, o jobOptions) (draft, error) {
	limit, err := humanize.ParseBytes(o.maxUpload)
	if err != nil {
		return draft{}, badInput("--max-upload: %q is not a size; write it like 5GB", o.maxUpload)
	}
	d, err := a.check(ctx, o)
	if err != nil {
		return d, err
	}
	dir, isLocal := a.localWorkdir(d.job, o.file)
	if !isLocal {
		return d, nil
	}
	mayflyHome, err := a.home()
	if err != nil {
		return d, err
	}
	d.files, err = workdir.Scan(dir, workdir.Options{Env: a.env, MayflyHome: mayflyHome, SkyPilot: d.job.IgnoreRules == spec.IgnoreAsSkyPilot})
	if err != nil {
		return d, badInput("%v", err)
	}
	a.cautionOnUpload(d.files)
	switch most := transfer.WorkdirLimits.Bytes; {
	case d.files.Bytes > most:
		return d, tooLarge(d.files, size(most), "or put data in Cloud Storage and name it under inputs. No flag raises this limit")
	case uint64(d.files.Bytes) > limit:
		return d, tooLarge(d.files, o.maxUpload, "put data in Cloud Storage and name it under inputs, or raise --max-upload")
	}
	return d, nil
}

// cautionOnUpload names each thing that the job may miss although no ignore rule leaves it out.
func (a *app) cautionOnUpload(files *workdir.Listing) {
	for _, warning := range files.Warnings {
		a.say("Warning: %s.", warning)
	}
	var credentials []string
	for _, omission := range files.Omitted {
		if omission.Credential {
			credentials = append(credentials, omission.Path)
		}
	}
	if len(credentials) > 0 {
		a.say("Credentials stay behind: %s (pass them as secrets; a line such as !%s in .mayflyignore uploads one)",
			strings.Join(credentials, ", "), credentials[0])
	}
	for _, link := range files.OutsideLinks {
		a.say("Warning: the link %s leads out of the workdir, to %s, which is not uploaded.", link.Path, link.Target)
	}
	if len(files.OutsideLinks) > 0 {
		a.say("If the job needs what a link leads to, copy it in, choose a workdir that holds both, or name it under inputs.")
	}
}

func tooLarge(files *workdir.Listing, limit, advice string) error {
	largest := "The largest files:\n" + largestFiles(files)
	for i, folder := range files.LargestFolders(shownFiles) {
		if i == 0 {
			largest += "\nThe largest folders:"
		}
		largest += fmt.Sprintf("\n  %8s  %s/ (%s)", size(folder.Size), folder.Path, show.Counted(folder.Files, "file"))
	}
	return badInput("the workdir holds %s, over the limit of %s. %s\nList them in .mayflyignore, %s.", size(files.Bytes), limit, largest, advice)
}

// localWorkdir takes a relative workdir from the job file's folder, so a job means the same wherever it is run from.
func (a *app) localWorkdir(job spec.Job, file string) (string, bool) {
	dir := job.Workdir
	if dir == "" || strings.HasPrefix(dir, "gs://") {
		return "", false
	}
	if own, err := a.env.UserHome(); err == nil && strings.HasPrefix(dir, "~/") {
		dir = filepath.Join(own, dir[2:])
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(filepath.Dir(file), dir)
	}
	return dir, true
}

const shownFiles = 5

func largestFiles(files *workdir.Listing) string {
	var lines []string
	for _, file := range files.Largest(shownFiles) {
		lines = append(lines, fmt.Sprintf("  %8s  %s", size(file.Size), file.Path))
	}
	return strings.Join(lines, "\n")
}

// newID is random enough that two people's jobs never meet, and starts with the day.
func newID(kind string) string {
	return fmt.Sprintf("%s-%s-%s", kind, time.Now().UTC().Format("0102"), strings.ToLower(rand.Text()[:8]))
}
