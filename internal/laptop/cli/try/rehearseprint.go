package try

import (
	"fmt"

	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/rehearsal"
)

// mostListed bounds each list of files, as a lost cache can hold thousands.
const mostListed = 50

func printRehearsal(a *app.App, report rehearsal.Report) error {
	if a.JSON {
		return a.PrintJSON(report)
	}
	a.Say("")
	err := a.PrintTable([][]string{
		findingRow("Saved", report.Saved), findingRow("Resumed", report.Resumed), findingRow("On SIGTERM", report.Sigterm),
		findingRow("Files kept", report.Files), findingRow("Same result", report.Result),
	})
	for _, attempt := range report.Status.Attempts {
		for _, warning := range attempt.Warnings {
			a.Print("Warning from attempt %d: %s", attempt.Number, warning)
		}
	}
	printList(a, "Written before the preemption, and missing or older after it:", lostFileLines(report))
	printList(a, "Artifacts, against an undisturbed run's:", differenceLines(report.Differences))
	a.Print("\n%s", readinessText(report))
	for _, advice := range report.Advice {
		a.Print("- %s", advice)
	}
	a.Say("\nIts log: %s", a.Command("logs %s", report.ID))
	if len(report.Differences) > 0 {
		a.Say("Its artifacts: %s", a.Command("download %s ./preempted", report.ID))
		a.Say("Those of an undisturbed run: %s", a.Command("download %s ./undisturbed", report.Undisturbed[0]))
	}
	return err
}

func findingRow(question string, finding rehearsal.Finding) []string {
	if finding.Answer == rehearsal.Unknown {
		return []string{question, "cannot tell", finding.Detail}
	}
	return []string{question, string(finding.Answer), finding.Detail}
}

func readinessText(report rehearsal.Report) string {
	switch {
	case report.Ready == rehearsal.Yes:
		return "The job is ready for Spot."
	case report.Ready == rehearsal.Unknown:
		return "This rehearsal cannot tell whether the job is ready for Spot."
	case report.Result.Answer == rehearsal.No:
		return "The job is not ready for Spot: the preemption changed its result."
	default:
		return "The job is not ready for Spot: a preemption would lose its work."
	}
}

func printList(a *app.App, heading string, lines []string) {
	if len(lines) > 0 {
		a.Print("\n%s", heading)
	}
	for _, line := range lines[:min(len(lines), mostListed)] {
		a.Print("  %s", line)
	}
	if len(lines) > mostListed {
		a.Print("  and %d more, which --json lists", len(lines)-mostListed)
	}
}

func lostFileLines(report rehearsal.Report) (lines []string) {
	places := map[rehearsal.Directory]string{
		rehearsal.WorkDir: "./", rehearsal.CheckpointDir: "$MAYFLY_CHECKPOINT_DIR/", rehearsal.OutputDir: "$MAYFLY_OUTPUT_DIR/",
	}
	for _, file := range report.LostFiles {
		line := fmt.Sprintf("%-7s  %s%s", file.Change, places[file.Directory], file.Path)
		if report.Status.Nodes > 1 {
			line += fmt.Sprint(" on node ", file.Node)
		}
		if file.Expected {
			line += fmt.Sprintf(" (as expected: %s)", file.Why)
		}
		lines = append(lines, line)
	}
	return lines
}

func differenceLines(differences []rehearsal.Difference) (lines []string) {
	for _, difference := range differences {
		line := fmt.Sprintf("%-9s  %s", difference.Change, difference.Path)
		if difference.Varies == rehearsal.Yes {
			line += " (two undisturbed runs differ here too)"
		}
		lines = append(lines, line)
	}
	return lines
}
