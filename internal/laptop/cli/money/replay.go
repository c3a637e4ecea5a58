package money

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/replay"
	"mayfly.dev/mayfly/internal/laptop/shell"
)

func replayCommand(a *app.App) *cobra.Command {
	var traceFile, priceFile, checkpoint string
	var work, deadline flags.Duration
	start, restart := flags.Duration{Value: new(spec.Duration)}, flags.Duration{Value: new(spec.Duration(placement.GoogleTiming.Restart))}
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Show what a job with a deadline would have cost on a trace of Spot availability",
		Long: `Run the controller's own decisions against a trace of Spot availability. No cloud is used.

The trace is CSV: a column of seconds, then one for each zone with 1 where a Spot VM could be had.
The prices are CSV with the columns zone, spot_usd_hour and on_demand_usd_hour.`,
		Example: "  mayfly replay --trace availability.csv --prices prices.csv --work 30h --deadline 2d --checkpoint-size 50GB",
		Args:    cobra.MatchAll(flags.Takes(), func(cmd *cobra.Command, _ []string) error { return cmd.ValidateRequiredFlags() }),
		RunE: func(*cobra.Command, []string) error {
			bytes, err := humanize.ParseBytes(checkpoint)
			if err != nil {
				return badinput.Errorf("--checkpoint-size: %q is not a size; write it like 50GB", checkpoint)
			}
			if *work.Value == 0 {
				return badinput.Errorf("--work must be above zero")
			}
			trace, traceErr := readFile(a.Env, traceFile, replay.ReadTrace)
			prices, priceErr := readFile(a.Env, priceFile, replay.ReadPrices)
			if err = errors.Join(traceErr, priceErr); err == nil {
				err = printReplay(a, trace, prices, replay.Job{
					Start: time.Duration(*start.Value), Work: time.Duration(*work.Value), Deadline: time.Duration(*deadline.Value),
					Restart: time.Duration(*restart.Value), CheckpointGB: float64(bytes) / 1e9,
				})
			}
			if err != nil {
				return badinput.Errorf("%v", err)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&traceFile, "trace", "", "the availability, as a CSV `FILE`")
	cmd.Flags().StringVar(&priceFile, "prices", "", "each zone's prices, as a CSV `FILE`")
	cmd.Flags().Var(&work, "work", "the job's running time")
	cmd.Flags().Var(&deadline, "deadline", "the time from its submission by which it must be done")
	cmd.Flags().Var(&start, "start", "how far into the trace it is submitted")
	cmd.Flags().Var(&restart, "restart", "how long each attempt bills before it does any work")
	cmd.Flags().StringVar(&checkpoint, "checkpoint-size", "0GB", "the `SIZE` that a move to another region carries, at $0.02 a GB")
	for _, name := range []string{"trace", "prices", "work", "deadline"} {
		_ = cmd.MarkFlagRequired(name) // It fails only for a flag that does not exist.
	}
	return cmd
}

func readFile[T any](env shell.Env, path string, read func(io.Reader) (T, error)) (content T, err error) {
	file, err := env.Open(path)
	if err != nil {
		return content, err
	}
	defer file.Close()
	if content, err = read(file); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return content, err
}

func printReplay(a *app.App, trace replay.Trace, prices map[string]replay.Price, j replay.Job) error {
	result, err := replay.Run(trace, prices, j, replay.ByDeadline)
	if err != nil {
		return err
	}
	if a.JSON {
		return a.PrintJSON(result)
	}
	since := func(seconds float64) string {
		return spec.Duration((time.Duration(seconds*float64(time.Second)) - j.Start).Round(time.Minute)).String()
	}
	attempts := [][]string{{"FROM", "TO", "ZONE", "CAPACITY", "OUTCOME", "COST"}}
	for _, at := range result.Attempts {
		attempts = append(attempts, []string{since(at.Start), since(at.End), at.Zone, string(at.Capacity), string(at.Outcome), show.Dollars(at.CostUSD)})
	}
	costs := [][]string{{"POLICY", "COST", "DONE AFTER", "DEADLINE"}}
	for strategy, name := range []string{replay.ByDeadline: "Mayfly", replay.Eager: "Eager failover", replay.OnDemandOnly: "On-demand only"} {
		other, err := replay.Run(trace, prices, j, replay.Strategy(strategy))
		switch {
		case err != nil:
			return err
		case other.Failure != "":
			costs = append(costs, []string{name, show.Dollars(other.CostUSD), "never", other.Failure})
		case other.MetDeadline:
			costs = append(costs, []string{name, show.Dollars(other.CostUSD), since(other.FinishedAt), "met"})
		default:
			costs = append(costs, []string{name, show.Dollars(other.CostUSD), since(other.FinishedAt), "missed"})
		}
	}
	granted := len(slices.DeleteFunc(slices.Clone(result.Probes), func(p replay.Probe) bool { return !p.Granted }))
	a.Print("%s\n# Spot, = on-demand, . Spot to be had, blank sold out\n", timeline(trace, j, result))
	err = a.PrintTable(attempts)
	a.Print("Besides, %d launches were refused, and %d only looked for room.\n", len(result.Probes)-granted, granted)
	return errors.Join(err, a.PrintTable(costs))
}

const timelineWidth = 72

// timeline has a row for each zone, from the submission to the deadline or a later end.
func timeline(trace replay.Trace, j replay.Job, result replay.Result) string {
	span := max(j.Deadline, time.Duration(result.FinishedAt*float64(time.Second))-j.Start)
	width := len(slices.MaxFunc(trace.Zones, func(a, b string) int { return len(a) - len(b) }))
	rows := []string{fmt.Sprintf("%*s  0%*s", width, "", timelineWidth+1, spec.Duration(span.Round(time.Minute)))}
	for _, zone := range trace.Zones {
		var line strings.Builder
		for column := range time.Duration(timelineWidth) {
			at := j.Start + span/timelineWidth*column + span/timelineWidth/2
			switch i := slices.IndexFunc(result.Attempts, func(a replay.Attempt) bool { return a.Zone == zone && a.Start <= at.Seconds() && at.Seconds() < a.End }); {
			case i >= 0 && result.Attempts[i].Capacity == placement.Spot:
				line.WriteByte('#')
			case i >= 0:
				line.WriteByte('=')
			case trace.Available(zone, at):
				line.WriteByte('.')
			default:
				line.WriteByte(' ')
			}
		}
		rows = append(rows, fmt.Sprintf("%-*s  |%s|", width, zone, &line))
	}
	return strings.Join(rows, "\n")
}
