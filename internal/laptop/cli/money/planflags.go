package money

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/spec"
)

// amountFlag is a number within bounds, such as 70B, $35,000 or 50%. It is NaN until it has a value.
type amountFlag struct {
	value, least, most float64
	unit               string
}

func amount(cmd *cobra.Command, name string, value, least, most float64, unit, meaning string) *amountFlag {
	f := &amountFlag{value, least, most, unit}
	cmd.Flags().Var(f, name, meaning)
	return f
}

// Bounds that only keep the arithmetic finite.
const tiny, huge = 1e-6, 1e15

func percent(cmd *cobra.Command, name string, value, most float64, meaning string) *amountFlag {
	return amount(cmd, name, value, 0, most, "%", meaning)
}

func (f *amountFlag) Type() string { return "NUMBER" }

func (f *amountFlag) String() string {
	if f.unset() {
		return ""
	}
	return strconv.FormatFloat(math.Round(f.value*1e4)/1e4, 'f', -1, 64) + f.unit
}

func (f *amountFlag) unset() bool { return math.IsNaN(f.value) }

func (f *amountFlag) share() float64 { return f.value / 100 }

func (f *amountFlag) setDefault(value float64) {
	if f.unset() {
		f.value = value
	}
}

func (f *amountFlag) Set(given string) error {
	text, scale := strings.TrimSuffix(strings.TrimSpace(given), f.unit), 1.0
	for suffix, times := range map[string]float64{"K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12} {
		if rest, ok := strings.CutSuffix(strings.ToUpper(text), suffix); ok && scale == 1 {
			text, scale = rest, times
		}
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if usd, usdErr := spec.ParseUSD(text); err != nil && usdErr == nil {
		value, err = float64(usd), nil
	}
	value *= scale
	switch {
	case err != nil || math.IsNaN(value):
		return errors.New("write a number such as 3.5, 35,000 or 70B")
	case f.unit == "%" && value > 0 && value <= 1 && !strings.Contains(given, "%"):
		return fmt.Errorf("it is a percentage; write %g%% or %g%%", 100*value, value)
	case value < f.least && f.least == tiny:
		return errors.New("it must be above zero")
	case value < f.least || value > f.most:
		return fmt.Errorf("it must be from %g to %g", f.least, f.most)
	}
	f.value = value
	return nil
}

// choiceFlag is one of a few words.
type choiceFlag struct {
	value   string
	choices []string
}

func choice(cmd *cobra.Command, name, value string, choices []string, meaning string) *choiceFlag {
	f := &choiceFlag{value, choices}
	cmd.Flags().Var(f, name, meaning+": "+strings.Join(choices, ", "))
	return f
}

func (f *choiceFlag) Type() string { return "WORD" }

func (f *choiceFlag) String() string { return f.value }

func (f *choiceFlag) Set(given string) error {
	i := slices.IndexFunc(f.choices, func(c string) bool { return strings.EqualFold(c, given) })
	if i < 0 {
		return fmt.Errorf("choose from %s", strings.Join(f.choices, ", "))
	}
	f.value = f.choices[i]
	return nil
}
