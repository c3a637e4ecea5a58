package spec

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
)

// GPU is a model and how many of it, written H100:8; or one MIG slice of it, written H100:1g.10gb.
type GPU struct {
	Model   string
	Count   int
	Profile string
}

var gpuPattern = regexp.MustCompile(`^(.+?)(?:\s*[:xX*]\s*(\d{1,4})|\s*:\s*((?i)\d+g\.\d+gb\S*))?$`)

// Whole returns what a VM must have for it.
func (g GPU) Whole() placement.GPUs { return placement.GPUs{Model: g.Model, Count: g.Count} }

// Fitting returns how many tasks that each need it can share a VM with some GPUs of its model.
func (g GPU) Fitting(gpus int) int {
	if g.Count == 0 {
		return 1
	}
	return gpus / g.Count * max(placement.Slices(g.Profile), 1)
}

func (g GPU) String() string {
	if g.Profile != "" {
		return g.Model + ":" + g.Profile
	}
	if g.Model == placement.NoGPU {
		return g.Model
	}
	return fmt.Sprintf("%s:%d", g.Model, g.Count)
}

// MarshalText writes the form that a job file uses.
func (g GPU) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText reads the form only. Whether such a GPU is for sale is checked apart, so that a
// stored job still opens after its GPU has left the catalog.
func (g *GPU) UnmarshalText(text []byte) error {
	parts := gpuPattern.FindStringSubmatch(strings.TrimSpace(string(text)))
	if parts == nil {
		return fmt.Errorf("%q is not a GPU; write a model and a count, such as H100:8", text)
	}
	*g = GPU{Model: strings.ToUpper(parts[1]), Count: 1}
	if strings.EqualFold(g.Model, placement.NoGPU) {
		*g = GPU{Model: placement.NoGPU}
	}
	if g.Profile = strings.ToLower(parts[3]); parts[2] != "" {
		g.Count, _ = strconv.Atoi(parts[2]) // The pattern admits digits only.
	}
	return nil
}

// GPUs are alternatives, in order of preference.
type GPUs []GPU

func (g GPUs) String() string {
	var each []string
	for _, gpu := range g {
		each = append(each, gpu.String())
	}
	return strings.Join(each, " or ")
}

// MarshalJSON writes a list only if there are several.
func (g GPUs) MarshalJSON() ([]byte, error) {
	if len(g) == 1 {
		return json.Marshal(g[0])
	}
	return json.Marshal([]GPU(g))
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (g *GPUs) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]GPU)(g))
	}
	*g = make(GPUs, 1)
	return json.Unmarshal(data, &(*g)[0])
}

// USD is an amount of money.
type USD float64

// A comma groups thousands. 2,50 does not match, as it would mean something else to its writer.
var usdPattern = regexp.MustCompile(`^(?:\$|[Uu][Ss][Dd])?\s*((?:\d{1,9}|[1-9]\d{0,2}(?:[,_]\d{3}){1,2})(?:\.\d+)?|\.\d+)\s*(?:\$|[Uu][Ss][Dd])?$`)

var dottedThousands = regexp.MustCompile(`^\D*[1-9]\d{0,2}\.\d00\D*$`)

// ParseUSD reads 2500, 0.50 or $2,500.
func ParseUSD(text string) (USD, error) {
	var amount float64
	if parts := usdPattern.FindStringSubmatch(strings.TrimSpace(text)); parts != nil {
		amount, _ = strconv.ParseFloat(strings.NewReplacer(",", "", "_", "").Replace(parts[1]), 64) // The pattern admits numbers only.
	}
	if dottedThousands.MatchString(text) {
		return 0, fmt.Errorf("%q could mean thousands or cents; write it like 2500 or 2.50", text)
	}
	if amount < LeastUSD {
		return 0, fmt.Errorf("%q is not an amount of US dollars above zero; write it like 2500, 0.50 or $2,500", text)
	}
	return USD(amount), nil
}

// LeastUSD keeps an amount's JSON free of exponents.
const LeastUSD = 1e-6

// String has cents, or as many digits as a small amount needs.
func (u USD) String() string {
	if u > 0 && u < 0.01 {
		return fmt.Sprintf("$%.2g", float64(u))
	}
	return strings.TrimSuffix(fmt.Sprintf("$%.2f", float64(u)), ".00")
}

// AtLeast rounds up to a cent.
func AtLeast(usd float64) USD { return USD(math.Ceil(max(usd*100-1e-9, 0)) / 100) }

// Size is a number of gigabytes. As in Compute, a gigabyte is 2^30 bytes.
type Size int

var (
	sizePattern = regexp.MustCompile(`^(\d{1,9}(?:\.\d+)?)\s*(?:([mgtMGT])[iI]?[bB]?)?\+?$`)
	gigabytesIn = map[string]float64{"m": 1.0 / 1024, "g": 1, "": 1, "t": 1024}
)

func (s Size) String() string { return fmt.Sprintf("%dGB", int(s)) }

// MarshalText writes the form that a job file uses.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads 500GB, 2 TB or a bare number of gigabytes, rounding up.
func (s *Size) UnmarshalText(text []byte) error {
	parts := sizePattern.FindStringSubmatch(strings.TrimSpace(string(text)))
	if parts == nil {
		return fmt.Errorf("%q is not a size; write it like 500GB or 2TB", text)
	}
	number, _ := strconv.ParseFloat(parts[1], 64) // The pattern admits numbers only.
	*s = Size(math.Ceil(number * gigabytesIn[strings.ToLower(parts[2])]))
	return nil
}

// Duration is a length of time, written 90m, 30h or 2d.
type Duration time.Duration

var daysPattern = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)d(.*)$`)

// String drops the zero minutes and seconds that time.Duration prints.
func (d Duration) String() string {
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText writes the form that a job file uses.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads Go's durations, and days.
func (d *Duration) UnmarshalText(text []byte) error {
	if parsed, err := time.ParseDuration(string(text)); err == nil {
		*d = Duration(parsed)
		return nil
	}
	rest := strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
	var days float64
	if parts := daysPattern.FindStringSubmatch(rest); parts != nil {
		days, _ = strconv.ParseFloat(parts[1], 64) // The pattern admits numbers only.
		rest = "0s" + parts[2]
	}
	parsed, err := time.ParseDuration(rest)
	if err != nil {
		return fmt.Errorf("%q is not a duration; give a unit, as in 90s, 45m, 30h or 2d", text)
	}
	*d = Duration(parsed + time.Duration(days*float64(24*time.Hour)))
	return nil
}

// ObjectURL is a gs:// address: one object, or everything under a prefix.
type ObjectURL struct {
	Bucket string
	Name   string
}

var objectURLPattern = regexp.MustCompile(`^gs://([a-z0-9][a-z0-9._-]{1,220}[a-z0-9])(?:/([^\r\n]*))?$`)

// ParseObjectURL reads gs://bucket/name.
func ParseObjectURL(text string) (ObjectURL, error) {
	parts := objectURLPattern.FindStringSubmatch(text)
	if parts == nil || slices.Contains(strings.Split(parts[2], "/"), "..") {
		return ObjectURL{}, fmt.Errorf("%q is not a Cloud Storage address; write it like gs://bucket/path", text)
	}
	return ObjectURL{Bucket: parts[1], Name: parts[2]}, nil
}

func (u ObjectURL) String() string { return "gs://" + u.Bucket + "/" + u.Name }
